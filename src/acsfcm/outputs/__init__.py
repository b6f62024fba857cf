"""The writers that `core.output_table` names: masks, overlays, tables, figures and polygons."""
