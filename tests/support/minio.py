"""A real MinIO on the loopback interface, which can be killed and started again."""

import os
import secrets
import socket
import subprocess
from contextlib import closing, suppress
from http.client import HTTPConnection

import boto3

from support.experiments import until


class Minio:
    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.folder = folder
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}",
            "AWS_ACCESS_KEY_ID": f"id-{secrets.token_hex(4)}",
            "AWS_SECRET_ACCESS_KEY": secrets.token_hex(12),
            "AWS_DEFAULT_REGION": "us-east-1",
        }

    def start(self):
        settings = {
            "MINIO_ROOT_USER": self.environment["AWS_ACCESS_KEY_ID"],
            "MINIO_ROOT_PASSWORD": self.environment["AWS_SECRET_ACCESS_KEY"],
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
            "HOME": str(self.folder),
        }
        self.process = subprocess.Popen(
            ["minio", "server", self.folder / "data", "--address", f"127.0.0.1:{self.port}"],
            env=os.environ | settings,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        until(self._is_ready)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _is_ready(self):
        """It listens, and calls itself live, before it serves buckets."""
        with suppress(ConnectionError), closing(HTTPConnection("127.0.0.1", self.port)) as probe:
            probe.request("GET", "/minio/health/cluster")
            return probe.getresponse().status == 200


def new_bucket():
    """On whatever server the AWS_* settings name."""
    name = f"test-{secrets.token_hex(4)}"
    boto3.session.Session().client("s3").create_bucket(Bucket=name)
    return f"s3://{name}"
