import logging
import os
import secrets
from contextlib import contextmanager
from pathlib import Path

import pytest
import trustme
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    load_pem_private_key,
)
from hypothesis import settings
from platformdirs import user_cache_path

from embryostream.inference.encoder import open_encoder
from support.cluster import cluster_values
from support.servers import HOST, Security, ServersMissingError, own_servers, running_servers

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def quiet_logs():
    """A command run in this process turns the logs up, which must not reach the next test."""
    logging.getLogger("embryostream").setLevel(logging.NOTSET)


@pytest.fixture(autouse=True)
def nothing_excused(monkeypatch):
    """An earlier test's start of a back end must not excuse this one's stuck work."""
    monkeypatch.setattr("embryostream.monitoring.health._excused_until", {})


@pytest.fixture(scope="session")
def real_data_if_any():
    folder = os.environ.get("EMBRYOSTREAM_REAL_DATA")
    return Path(folder).resolve() if folder else None


@pytest.fixture(scope="session")
def real_data(real_data_if_any):
    return real_data_if_any or pytest.skip(
        "set EMBRYOSTREAM_REAL_DATA to the folder of real frames"
    )


@pytest.fixture(scope="session")
def morphology():
    """An encoder that computes nothing else."""
    return open_encoder("auto", cache_dir=user_cache_path("embryostream"), video=False)


@contextmanager
def needed(servers):
    try:
        with servers as running:
            yield running
    except ServersMissingError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def servers():
    with needed(running_servers()) as running:
        yield running


@pytest.fixture
def servers_to_break():
    with needed(own_servers()) as own:
        yield own


@pytest.fixture(scope="module")
def secured_servers(tmp_path_factory):
    """Give the settings that reach a pair behind TLS and a login."""
    issuer, file = trustme.CA(), tmp_path_factory.mktemp("tls") / "ca.pem"
    issuer.cert_pem.write_to_path(file)
    issued = issuer.issue_cert(HOST)
    # Kafka reads only PKCS #8.
    key = load_pem_private_key(issued.private_key_pem.bytes(), None).private_bytes(
        Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()
    )
    security = Security(key, issued.cert_chain_pems[0].bytes(), file, "lab", secrets.token_hex(12))
    with needed(own_servers(security)) as own:
        login = {"kafka_user": security.user, "kafka_password": security.password}
        yield cluster_values(own.addresses) | login | {"kafka_ca_file": file, "s3_ca_file": file}
