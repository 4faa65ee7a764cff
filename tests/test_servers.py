import asyncio

import pytest
from aiokafka.admin import AIOKafkaAdminClient
from minio import Minio

from support.servers import (
    ADDRESS_VARIABLES,
    Servers,
    ServersMissingError,
    install_package,
    running_servers,
)


async def brokers_of(address):
    admin = AIOKafkaAdminClient(bootstrap_servers=address)
    await admin.start()
    try:
        return (await admin.describe_cluster())["brokers"]
    finally:
        await admin.close()


@pytest.fixture
def bare_machine(monkeypatch, tmp_path):
    """No addresses, an empty cache, and only what a test puts into the returned folder on PATH."""
    for name in ADDRESS_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / name)
    monkeypatch.setenv("PATH", str(tmp_path))
    return tmp_path


@pytest.mark.servers
def test_kafka_and_minio_answer():
    try:
        with running_servers() as servers:
            scheme, address = servers.s3_url.split("://")
            keys = servers.s3_access_key, servers.s3_secret_key
            client = Minio(address, *keys, secure=scheme == "https")
            assert not client.bucket_exists("never-created")
            assert asyncio.run(brokers_of(servers.kafka))
    except ServersMissingError as error:
        pytest.skip(str(error))


def test_without_an_installer_one_line_says_what_to_install(bare_machine):
    with pytest.raises(ServersMissingError, match=r"\A.*install micromamba.*\Z"), running_servers():
        pass


def test_addresses_in_the_environment_start_nothing(bare_machine, monkeypatch):
    for name, value in zip(ADDRESS_VARIABLES, "abcd", strict=True):
        monkeypatch.setenv(name, value)
    with running_servers() as servers:
        assert servers == Servers("a", "b", "c", "d")


def test_a_half_finished_install_does_not_count(bare_machine):
    (bare_machine / "embryostream" / "test-servers" / "minio" / "bin").mkdir(parents=True)
    with pytest.raises(ServersMissingError):
        install_package("minio", "minio-server")
