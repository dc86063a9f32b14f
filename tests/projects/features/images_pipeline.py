from pathlib import PurePosixPath

from scrapy import Spider
from scrapy.pipelines.images import ImagesPipeline

ITEM_PIPELINES = {f"{__name__}.Covers": 1}
IMAGES_STORE = "images"
IMAGES_THUMBS = {"small": (8, 8)}
IMAGES_MIN_WIDTH = 20


class Covers(ImagesPipeline):
    def file_path(self, request, response=None, info=None, *, item=None):
        return str(PurePosixPath("covers", f"{item['name']}.jpg"))


class Images(Spider):
    name = "it"
    start_urls = ["http://site.test/"]

    def parse(self, response):
        for name, size in {"large": 40, "tiny": 4}.items():
            yield {"name": name, "image_urls": [f"http://site.test/image.png?size={size}"]}
