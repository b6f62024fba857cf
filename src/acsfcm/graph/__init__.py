"""From an image to a hierarchy of regions.

The modules in order: `working_image`, `boundaries`, `watershed`, `adjacency`, `superpixels`, `classifier`,
`merging`, `votes`, `hierarchy`, `outlines`.
"""
