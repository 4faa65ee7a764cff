"""Find the encoder's pretrained weights, and make sure that they are the expected ones."""

import hashlib
import logging
from pathlib import Path

from embryostream.schemas.errors import InputError

ENCODER = "deit_tiny_patch16_224.fb_in1k"
EMBEDDING_WIDTH = 192
WEIGHTS_SHA256 = "21d4764d94f6c3ffdb6da3581115a0a1ee2d505537d96883b540e54766407c9e"

_REPOSITORY = f"timm/{ENCODER}"
_REVISION = "80e968688553f219e4a86f940ed945a23709c16f"
_FILE = "model.safetensors"
_FOLDER_REMEDY = f"a weights folder that holds {_FILE} from Hugging Face's {_REPOSITORY}"

log = logging.getLogger(__name__)


def find_weights(weights_dir: Path | None = None) -> Path:
    """Return a verified weights file. The network is used only if no sound copy is at hand."""
    if weights_dir is not None:
        path = weights_dir / _FILE
        if fault := _fault(path):
            raise InputError(f"{path} {fault}. Give {_FOLDER_REMEDY}.")
        return path

    from huggingface_hub import try_to_load_from_cache

    known = try_to_load_from_cache(_REPOSITORY, _FILE, revision=_REVISION)
    if isinstance(known, str) and not _fault(Path(known)):
        return Path(known)
    path = _download(replace=isinstance(known, str))
    if fault := _fault(path):
        raise InputError(f"The downloaded {path} {fault}. Try again, or give {_FOLDER_REMEDY}.")
    return path


def _download(*, replace: bool) -> Path:
    from huggingface_hub import constants, hf_hub_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    # The hub reads its environment variables on import, which may have happened long before.
    constants.HF_HUB_DISABLE_TELEMETRY = True
    disable_progress_bars()
    log.info("Downloading the encoder's weights (23 MB), once, from %s", _REPOSITORY)
    try:
        return Path(hf_hub_download(_REPOSITORY, _FILE, revision=_REVISION, force_download=replace))
    except Exception as error:  # the hub's, its HTTP client's and the disk's share no other base
        cause = str(error.__cause__ or error).strip().partition("\n")[0].rstrip(".")
        raise InputError(
            f"Cannot download the encoder's weights: {cause}. "
            f"Connect to the internet once, or give {_FOLDER_REMEDY}."
        ) from error


def _fault(path: Path) -> str | None:
    try:
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        return f"cannot be read ({error.strerror})"
    if digest != WEIGHTS_SHA256:
        return f"is damaged or another model (its SHA-256 is {digest}, not {WEIGHTS_SHA256})"
    return None
