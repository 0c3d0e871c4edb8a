"""Join the tiles of each LS-SSDD test scene into one raster, with its labels.

    python tools/join_tiles.py LS_SSDD_DIRECTORY OUTPUT_DIRECTORY

The output is a COCO dataset for `sarship evaluate --whole-scenes`. Scenes that it already has are
kept. A ship that a tile boundary cuts has a box in each tile; such boxes are merged.
"""

import argparse
import json
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from sarship.core import boxes
from sarship.core.arrays import Floats, Ints
from sarship.core.files import write_atomically
from sarship.datasets.dataset import LabelledImage, read_greyscale
from sarship.datasets.layouts import open_dataset
from sarship.datasets.published import LS_SSDD_TILE_NAME

_MAX_GAP_PX = 2


def join_scene(tiles: Sequence[LabelledImage], path: Path) -> tuple[Floats, Ints]:
    """Write the raster unless it exists. Return its boxes, and its width and height."""
    tile_px = len(read_greyscale(tiles[0].path))
    cells_xy = np.array([LS_SSDD_TILE_NAME.fullmatch(t.path.stem).group(3, 2) for t in tiles], int)
    corners_xy, size_wh = (cells_xy - 1) * tile_px, cells_xy.max(axis=0) * tile_px
    if not path.exists():
        pixels = np.zeros(size_wh[::-1], np.uint8)
        for tile, (left, top) in zip(tiles, corners_xy, strict=True):
            pixels[top : top + tile_px, left : left + tile_px] = read_greyscale(tile.path)
        options = (cv2.IMWRITE_TIFF_COMPRESSION, cv2.IMWRITE_TIFF_COMPRESSION_NONE)
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(cv2.imencode(".tif", pixels, options)[1])
    tile_indices = np.repeat(np.arange(len(tiles)), [len(tile.ships) for tile in tiles])
    xyxy = np.vstack([tile.ships.xyxy for tile in tiles]) + np.tile(corners_xy[tile_indices], 2)
    return merge_truncated_boxes(xyxy, tile_indices), size_wh


def merge_truncated_boxes(xyxy: Floats, tile_indices: Ints) -> Floats:
    first, second = boxes.find_overlapping_pairs(boxes.pad_boxes(xyxy, _MAX_GAP_PX / 2))
    is_cut = tile_indices[first] != tile_indices[second]
    graph = coo_array((np.ones(is_cut.sum()), (first[is_cut], second[is_cut])), (len(xyxy),) * 2)
    count, groups = connected_components(graph)
    return np.reshape(
        [boxes.compute_enclosing_box(xyxy[groups == n]) for n in range(count)], (-1, 4)
    )


def join_test_scenes(dataset_directory: Path, output_directory: Path) -> None:
    scenes = defaultdict(list)
    for tile in open_dataset(dataset_directory).test:
        scenes[tile.scene].append(tile)
    images, annotations = [], []
    for scene, tiles in sorted(scenes.items()):
        xyxy, (width, height) = join_scene(tiles, output_directory / "images" / f"{scene}.tif")
        size = {"width": int(width), "height": int(height)}
        images.append({"id": int(scene), "file_name": f"{scene}.tif"} | size)
        for left, top, right, bottom in xyxy.tolist():
            ids = {"id": len(annotations) + 1, "image_id": int(scene), "category_id": 1}
            annotations.append(ids | {"bbox": [left, top, right - left, bottom - top]})
        box_count = sum(len(tile.ships) for tile in tiles)
        print(
            f"Scene {scene}: {len(tiles)} tiles, {box_count} boxes, {len(xyxy)} ships",
            file=sys.stderr,
        )
    document = {"categories": [{"id": 1, "name": "ship"}], "images": images}
    with write_atomically(output_directory / "annotations/test.json") as temporary_path:
        temporary_path.write_text(json.dumps(document | {"annotations": annotations}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset_directory", type=Path)
    parser.add_argument("output_directory", type=Path)
    join_test_scenes(**vars(parser.parse_args()))
