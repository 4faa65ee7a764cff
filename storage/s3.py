"""The store on MinIO, through plain S3 calls."""

import io
from collections.abc import Iterator
from contextlib import contextmanager

import urllib3
from minio import Minio
from minio.error import MinioException, S3Error

from embryostream.schemas.errors import DamagedObjectError, InputError, UnavailableError
from embryostream.schemas.settings import Settings, required

_REFUSALS = {"AccessDenied", "InvalidAccessKeyId", "SignatureDoesNotMatch"}


class S3Store:
    def __init__(self, settings: Settings) -> None:
        url = required(settings.s3_url, "s3_url")
        self._address = f"{url.host}:{url.port}"
        self._bucket = settings.bucket
        self._client = Minio(
            endpoint=self._address,
            access_key=required(settings.s3_access_key, "s3_access_key"),
            secret_key=required(settings.s3_secret_key, "s3_secret_key").get_secret_value(),
            secure=url.scheme == "https",
            # The default waits five minutes, during which an outage would show nowhere.
            http_client=urllib3.PoolManager(timeout=urllib3.Timeout(connect=3, read=30), retries=1),
        )
        with self._server():
            try:
                if not self._client.bucket_exists(bucket_name=self._bucket):
                    self._client.make_bucket(bucket_name=self._bucket)
            except S3Error as error:
                if error.code in _REFUSALS:
                    raise InputError(
                        f"{self._address} refused access to the bucket {self._bucket}. Check "
                        "EMBRYOSTREAM_S3_ACCESS_KEY and EMBRYOSTREAM_S3_SECRET_KEY."
                    ) from None
                if error.code != "BucketAlreadyOwnedByYou":
                    raise

    def put(self, key: str, data: bytes) -> None:
        with self._server():
            self._client.put_object(
                bucket_name=self._bucket, object_name=key, data=io.BytesIO(data), length=len(data)
            )

    def get(self, key: str, offset: int = 0, length: int | None = None) -> bytes:
        if length == 0:
            return b""  # The client reads a length of 0 as "to the end".
        with self._server():
            try:
                reply = self._client.get_object(
                    bucket_name=self._bucket, object_name=key, offset=offset, length=length or 0
                )
            except S3Error as error:
                if error.code in {"NoSuchKey", "InvalidRange"}:
                    raise DamagedObjectError(key) from None
                raise
            try:
                return reply.read()
            finally:
                reply.release_conn()

    def names(self, folder: str) -> Iterator[str]:
        with self._server():
            for found in self._client.list_objects(bucket_name=self._bucket, prefix=f"{folder}/"):
                yield str(found.object_name).removeprefix(f"{folder}/").rstrip("/")

    @contextmanager
    def _server(self) -> Iterator[None]:
        try:
            yield
        except (MinioException, urllib3.exceptions.HTTPError) as error:
            cause = error.code if isinstance(error, S3Error) else "no answer"
            raise UnavailableError(f"the archive at {self._address}: {cause}") from error
