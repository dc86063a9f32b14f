"""Finds the product that a page is about, on any shop."""

from crawlplatform.extract.product.combine import extract_product
from crawlplatform.extract.product.model import Availability, Product

__all__ = ["Availability", "Product", "extract_product"]
