"""Storage under an S3 prefix. The endpoint and credentials are boto3's usual AWS_* settings."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import boto3
from boto3.exceptions import Boto3Error
from botocore.config import Config
from botocore.exceptions import (
    BotoCoreError,
    ClientError,
    NoCredentialsError,
    ParamValidationError,
    PartialCredentialsError,
)
from botocore.loaders import create_loader
from botocore.session import get_session
from s3transfer.exceptions import RetriesExceededError

from resladder.errors import BadInput, StoreError
from resladder.store.backends.storage import Entry

CONNECTIONS = 32
_CONFIG = Config(
    # The standard mode gives up within seconds, sooner than a store restarts.
    retries={"mode": "legacy", "total_max_attempts": 6},
    connect_timeout=10,
    max_pool_connections=CONNECTIONS,
    # Many S3-compatible stores reject the checksums that boto3 sends by default. Every artifact
    # has digests of its own.
    request_checksum_calculation="when_required",
    response_checksum_validation="when_required",
)
_SERVICE_MODELS = create_loader()
"""Reading them is most of the cost of a client. Each client still finds its own credentials."""
_REFUSED = ("403", "AccessDenied", "InvalidAccessKeyId", "SignatureDoesNotMatch")
_CONFLICT_PAUSES = (0.05, 0.1, 0.2, 0.4, 0.8)


class _Conflict(StoreError):
    """S3's 409: another request for the key was under way, and the key may still be free."""


class S3:
    def __init__(self, uri: str) -> None:
        self.bucket, _, prefix = uri.removeprefix("s3://").partition("/")
        if "@" in self.bucket:
            raise BadInput("an s3:// address takes no credentials: set the AWS_* variables")
        self.prefix = prefix.strip("/")
        self.uri = f"s3://{self.bucket}/{self.prefix}".rstrip("/")
        session = get_session()
        session.register_component("data_loader", _SERVICE_MODELS)
        self.client = boto3.Session(botocore_session=session).client("s3", config=_CONFIG)

    def read(self, key: str) -> bytes:
        with self._errors(key):
            return self.client.get_object(Bucket=self.bucket, Key=self._key(key))["Body"].read()

    def write(self, key: str, content: bytes) -> None:
        with self._errors(key):
            self.client.put_object(Bucket=self.bucket, Key=self._key(key), Body=content)

    def create(self, key: str, content: bytes) -> None:
        self._write_if(key, content, IfNoneMatch="*")

    def replace(self, key: str, content: bytes, expected: bytes) -> None:
        with self._errors(key):
            found = self.client.get_object(Bucket=self.bucket, Key=self._key(key))
            if found["Body"].read() != expected:
                raise FileExistsError(f"{self.uri}/{key}")
        self._write_if(key, content, IfMatch=found["ETag"])

    def download(self, key: str, path: Path) -> None:
        with self._errors(key):
            self.client.download_file(self.bucket, self._key(key), str(path))

    def upload(self, key: str, path: Path) -> None:
        with self._errors(key):
            self.client.upload_file(str(path), self.bucket, self._key(key))

    def entry(self, key: str) -> Entry | None:
        try:
            with self._errors(key):
                head = self.client.head_object(Bucket=self.bucket, Key=self._key(key))
        except FileNotFoundError:
            return None
        return Entry(key, head["ContentLength"], head["ETag"])

    def walk(self, prefix: str = "") -> Iterator[Entry]:
        pages = self.client.get_paginator("list_objects_v2")
        with self._errors(prefix):
            for page in pages.paginate(Bucket=self.bucket, Prefix=self._folder(prefix)):
                for item in page.get("Contents", ()):
                    if not item["Key"].endswith("/"):
                        key = item["Key"].removeprefix(self._folder(""))
                        yield Entry(key, item["Size"], item["ETag"])

    def folders(self, prefix: str) -> list[str]:
        folder = self._folder(prefix)
        pages = self.client.get_paginator("list_objects_v2")
        with self._errors(prefix):
            return sorted(
                item["Prefix"][len(folder) : -1]
                for page in pages.paginate(Bucket=self.bucket, Prefix=folder, Delimiter="/")
                for item in page.get("CommonPrefixes", ())
            )

    def unlink(self, key: str) -> None:
        # For an absent key, S3 answers 204 and Google Cloud Storage answers 404.
        with suppress(FileNotFoundError), self._errors(key):
            self.client.delete_object(Bucket=self.bucket, Key=self._key(key))

    def is_linked(self, key: str) -> bool:
        return False

    def _write_if(self, key: str, content: bytes, **condition: Any) -> None:
        for pause in (*_CONFLICT_PAUSES, None):
            with suppress(*[_Conflict] if pause else []), self._errors(key):
                self.client.put_object(
                    Bucket=self.bucket, Key=self._key(key), Body=content, **condition
                )
                return
            time.sleep(pause or 0)

    def _key(self, key: str) -> str:
        return "/".join(part for part in (self.prefix, key) if part)

    def _folder(self, prefix: str) -> str:
        return f"{self._key(prefix)}/".lstrip("/")

    @contextmanager
    def _errors(self, key: str) -> Iterator[None]:
        """Tell what the user must mend from what is worth trying again."""
        address = f"{self.uri}/{key}"
        try:
            yield
        except (NoCredentialsError, PartialCredentialsError, ParamValidationError) as error:
            raise BadInput(f"{self.uri}: {error}. Check the address and AWS_* settings") from error
        except (ClientError, BotoCoreError, Boto3Error, RetriesExceededError) as error:
            code = error.response["Error"]["Code"] if isinstance(error, ClientError) else None
            if code in ("404", "NoSuchKey"):
                raise FileNotFoundError(address) from None
            if code == "PreconditionFailed":
                raise FileExistsError(address) from None
            if code in ("409", "ConditionalRequestConflict", "OperationAborted"):
                raise _Conflict(f"{address}: {error}. Try again") from error
            if code == "NoSuchBucket":
                raise BadInput(f"the bucket {self.bucket!r} does not exist: create it") from None
            if code in _REFUSED:
                raise BadInput(
                    f"{self.uri} refused the credentials ({code}). "
                    "Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
                ) from None
            raise StoreError(f"{address}: {error}") from error
