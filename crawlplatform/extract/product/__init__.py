"""Finds the product that a page is about, on any shop."""

from crawlplatform.extract.product.combine import extract_product
from crawlplatform.extract.product.model import Availability, ExtractedProduct

__all__ = ["Availability", "ExtractedProduct", "extract_product"]
