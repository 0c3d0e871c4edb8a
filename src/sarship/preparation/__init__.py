"""The first paper's chain from a product to a calibrated, filtered image on a map grid."""
