from argparse import Namespace

from embryostream.cli.output import Output
from embryostream.schemas.errors import InputError
from embryostream.schemas.settings import Settings, required
from embryostream.storage.archive import Archive
from embryostream.storage.newest import Newest
from embryostream.storage.s3 import S3Store
from embryostream.storage.store import ARCHIVE_FOLDER, FolderStore


def results(args: Namespace, settings: Settings) -> None:
    archive = _archive(args, settings)
    if args.refused:
        for letter in archive.dead_letters():
            print(letter.model_dump_json())
        return
    known = archive.cycles()
    for cycle_id in args.cycles:
        if cycle_id not in known:
            raise InputError(f"The archive has no cycle {cycle_id}. Name none to see them all.")
    output = Output(args.format)
    for cycle_id in args.cycles or known:
        newest = Newest.of_archive(archive, cycle_id)
        if output.wants_rows:
            output.rows(newest.rows())
        else:
            for ranking in newest.rankings():
                output.ranking(ranking)
    output.close_table()


def _archive(args: Namespace, settings: Settings) -> Archive:
    if settings.s3_url and "data_dir" not in args:
        return Archive(S3Store(settings))
    folder = required(settings.data_dir, "data_dir") / ARCHIVE_FOLDER
    if not folder.is_dir():
        raise InputError(f"{settings.data_dir}: holds no archive. Give the --data-dir of `serve`.")
    return Archive(FolderStore(folder))
