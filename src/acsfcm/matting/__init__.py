"""Alpha matting: from a coarse mask or a trimap to each pixel's opacity and own colour."""
