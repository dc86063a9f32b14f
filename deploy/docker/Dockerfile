# One image for schedulers, nodes and crawlctl. The build's context is the repository's root.
FROM python:3.11-slim-bookworm AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/crawlplatform \
 && /opt/crawlplatform/bin/pip install --no-cache-dir -c requirements.txt pip setuptools \
 && /opt/crawlplatform/bin/pip install --no-cache-dir -c requirements.txt --no-build-isolation \
    ".[postgresql,mysql,s3,parquet,xlsx]"

FROM python:3.11-slim-bookworm
RUN apt-get update \
 && apt-get install -y --no-install-recommends chromium curl fonts-liberation tini \
 && rm -rf /var/lib/apt/lists/*
# A new volume gets the owner of the folder that it is mounted on.
RUN useradd --uid 10001 --create-home crawl \
 && install -d -o crawl -g crawl /data /archive
COPY --from=build /opt/crawlplatform /opt/crawlplatform
ENV PATH=/opt/crawlplatform/bin:$PATH
USER 10001
WORKDIR /data
EXPOSE 6800 6801
# tini reaps the orphaned processes of a killed job.
ENTRYPOINT ["tini", "--"]
CMD ["crawlctl", "--help"]
