"""`acsfcm edit`: a local page on which marks are made. The library gives them their meaning."""
