"""Phase labels: from a file in any known format to one phase a frame."""
