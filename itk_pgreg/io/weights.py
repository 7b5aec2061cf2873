"""The weights of the pretrained network: from a folder, from Hugging Face's cache, or fetched once."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
lazy import huggingface_hub as hub
lazy from safetensors.numpy import load

from itk_pgreg.errors import InputError

REPOSITORY, FILE = "timm/resnet18.a1_in1k", "model.safetensors"
REVISION = "491b427b45c94c7fb0e78b5474cc919aff584bbf"
SHA256 = "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612"
TO_CONNECT, TO_ANSWER = 3.0, 20.0
"""The seconds that the hub is given. A mirror may fetch the file before it answers."""


class NoWeights(InputError):
    """They are not on this machine, and cannot be fetched."""


def read_weights(folder: Path | None) -> dict[str, np.ndarray]:
    """The network's tensors, by name."""
    path = folder / FILE if folder else _fetched()
    if not path.is_file():
        raise InputError(f"{path}: no such file; copy it from huggingface.co/{REPOSITORY}")
    with open(path, "rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() != SHA256:
            raise InputError(f"{path}: is damaged, or is not the {FILE} of {REPOSITORY}; delete or replace it")
    return load(path.read_bytes())


def _fetched() -> Path:
    if isinstance(cached := hub.try_to_load_from_cache(REPOSITORY, FILE, revision=REVISION), str):
        return Path(cached)
    patience: Any = TO_CONNECT, min(TO_ANSWER, hub.constants.HF_HUB_ETAG_TIMEOUT)
    try:
        # A download keeps trying for minutes where there is no connection, and this question is asked only once.
        hub.get_hf_file_metadata(hub.hf_hub_url(REPOSITORY, FILE, revision=REVISION), token=False, timeout=patience)
        return Path(hub.hf_hub_download(REPOSITORY, FILE, revision=REVISION, token=False))
    except Exception as error:  # the client, its transport and the disk each have their own types
        raise NoWeights(
            f"the network's weights could not be fetched ({type(error).__name__}); copy {FILE} from"
            f" huggingface.co/{REPOSITORY} into a folder, and name that with --weights"
        ) from error
