"""Bounds what one page may cost, so that it fails alone and does not hold up the others."""
