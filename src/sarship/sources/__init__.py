"""Where inputs come from: files, archives and remote storage."""
