"""Labels and objects as polygons, in other tools' formats."""
