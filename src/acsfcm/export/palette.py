from acsfcm.io.palette import hex_code, label_colours  # noqa: F401  TEMPORARY
