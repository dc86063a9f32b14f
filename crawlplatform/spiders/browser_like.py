"""The settings with which ``site`` and ``page`` read a response as a browser does."""

PROMPT_REFRESH_SECONDS = 5

SETTINGS = {"METAREFRESH_MAXDELAY": PROMPT_REFRESH_SECONDS + 1}  # Scrapy's limit is exclusive
DOWNLOADER_MIDDLEWARES = {
    # It sees a response after decompression (590), and before the check for a block page (585).
    "crawlplatform.middlewares.content_type.ContentTypeMiddleware": 587,
    "crawlplatform.middlewares.refresh.RefreshMiddleware": 580,
    "scrapy.downloadermiddlewares.redirect.MetaRefreshMiddleware": None,
}
