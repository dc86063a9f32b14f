"""Archive storage on S3 or a compatible server."""

import logging
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.parse import parse_qsl, unquote

from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from botocore.session import Session

from crawlplatform.archive.errors import ArchiveFullError
from crawlplatform.errors import InvalidError, NotFoundError, UnavailableError

# urlsplit would fail on the slashes in the secrets that people paste.
URL = re.compile(r"s3://(?:([^:@/]+):([^@]+)@)?([\w.-]+)(?:/([^?@]*))?(?:\?([^@]*))?")
OPTIONS = {"endpoint": "endpoint_url", "region": "region_name"}
MAX_PARALLEL_DELETES = 8
FULL_CODES = ("XMinioStorageFull", "XMinioAdminBucketQuotaExceeded", "QuotaExceeded")
CONFIG = Config(
    connect_timeout=5,
    read_timeout=30,
    retries={"total_max_attempts": 1},  # the caller knows how long it can wait
    # Many servers other than Amazon's refuse the newer checksums.
    request_checksum_calculation="when_required",
    response_checksum_validation="when_required",
)

logging.getLogger("botocore").setLevel(logging.WARNING)  # keeps signed requests out of job logs


class Bucket:
    def __init__(self, url: str) -> None:
        match = URL.fullmatch(url)
        options = dict(parse_qsl(match[5] or "")) if match else {}
        if match is None or options.keys() - OPTIONS.keys():
            raise InvalidError(
                "CRAWL_ARCHIVE_URL must look like s3://bucket/prefix or, in full, "
                "s3://KEY:SECRET@bucket/prefix?endpoint=https://host&region=name"
            )
        key, secret, self._bucket, prefix = (unquote(each or "") for each in match.groups()[:4])
        self._prefix = prefix and prefix.rstrip("/") + "/"
        try:
            self._s3 = Session().create_client(
                "s3",
                aws_access_key_id=key or None,
                aws_secret_access_key=secret or None,
                config=CONFIG,
                **{OPTIONS[name]: value for name, value in options.items()},
            )
        except (ValueError, BotoCoreError) as error:
            raise InvalidError(f"CRAWL_ARCHIVE_URL: {error}") from None

    def __str__(self) -> str:
        return f"s3://{self._bucket}/{self._prefix}"

    def write(self, name: str, data: bytes) -> None:
        with self._translate_errors(name):
            self._s3.put_object(**self._address(name), Body=data)

    def read(self, name: str, start: int = 0, length: int | None = None) -> bytes:
        part = {"Range": f"bytes={start}-{start + length - 1}"} if length else {}
        with self._translate_errors(name):
            return bytes(self._s3.get_object(**self._address(name), **part)["Body"].read())

    def sizes(self, folder: str) -> dict[str, int]:
        prefix = f"{self._prefix}{folder}/"
        pages = self._s3.get_paginator("list_objects_v2").paginate(
            Bucket=self._bucket, Prefix=prefix
        )
        with self._translate_errors(folder):
            files = [file for page in pages for file in page.get("Contents", ())]
        return {file["Key"].removeprefix(prefix): file["Size"] for file in files}

    def delete(self, names: list[str]) -> None:
        """Delete files singly, because the bulk call needs a checksum that servers disagree on."""
        with ThreadPoolExecutor(MAX_PARALLEL_DELETES) as pool:
            list(pool.map(self._delete, names))

    def clear(self, folder: str) -> None:
        self.delete([f"{folder}/{name}" for name in self.sizes(folder)])

    def _delete(self, name: str) -> None:
        with self._translate_errors(name):
            self._s3.delete_object(**self._address(name))

    def _address(self, name: str) -> dict[str, str]:
        return {"Bucket": self._bucket, "Key": self._prefix + name}

    @contextmanager
    def _translate_errors(self, name: str) -> Iterator[None]:
        try:
            yield
        except ClientError as error:
            if (code := error.response["Error"].get("Code")) == "NoSuchKey":
                raise NotFoundError(f"the archive has no file {name}") from None
            if code in FULL_CODES:
                raise ArchiveFullError(self) from None
            raise UnavailableError(f"the archive {self} cannot be used: {code}") from None
        except BotoCoreError as error:
            cause = str(error).partition(":")[0]  # the rest has one file's URL
            raise UnavailableError(f"the archive {self} cannot be used: {cause}") from None
