"""The `model` command: which bundles the archive keeps, and which one serves."""

import logging
from argparse import Namespace

from embryostream.cli.archives import open_archive
from embryostream.cli.cards import newest_card
from embryostream.cli.deployment import admit, store_bundle
from embryostream.cli.models import bundle_for, encoder_file
from embryostream.inference.manifest import bundle_folder
from embryostream.schemas.errors import InputError
from embryostream.schemas.settings import Settings
from embryostream.storage.archive import Archive

log = logging.getLogger(__name__)


def model(args: Namespace, settings: Settings) -> None:
    if (args.what == "use") != bool(args.bundle):
        raise InputError("Give a bundle's folder or fingerprint after `use`, and only there.")
    archive = open_archive(args, settings, create=args.what == "use")
    registry = archive.registry
    if args.what == "use":
        fingerprint = _checked(archive, args.bundle, settings)
        if registry.chosen()[-1:] != [fingerprint]:
            registry.choose(fingerprint)
    elif args.what == "rollback":
        if len(registry.chosen()) < 2:
            raise InputError("No model was chosen before this one. See `embryostream model list`.")
        _checked(archive, registry.chosen()[-2], settings)
        registry.roll_back()
    if args.what != "list":
        log.info("Processes started with --model archive switch within seconds.")
    for fingerprint in registry.fingerprints():
        card = newest_card(archive, fingerprint)
        verdict = "unevaluated" if card is None else "gain" if card.gain else "no gain"
        state = "chosen" if registry.chosen()[-1:] == [fingerprint] else "kept"
        print(fingerprint, state, verdict, sep="\t")


def _checked(archive: Archive, name: str, settings: Settings) -> str:
    """Load the bundle as the workers will, so that none that cannot serve is chosen."""
    kept = archive.registry.has(name)
    folder = archive.registry.fetch(name, settings.cache_dir) if kept else bundle_folder(name)
    manifest = bundle_for(str(folder)).manifest
    admit(name, newest_card(archive, manifest.fingerprint, folder), settings)
    encoder_file(manifest, folder, settings)
    return name if kept else store_bundle(archive, folder)
