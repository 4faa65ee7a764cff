from argparse import Namespace
from functools import partial

from embryostream.cli.archives import open_archive
from embryostream.cli.cards import newest_card
from embryostream.cli.output import Output
from embryostream.schemas.errors import InputError
from embryostream.schemas.settings import Settings
from embryostream.storage.newest import Newest


def results(args: Namespace, settings: Settings) -> None:
    archive = open_archive(args, settings)
    if args.refused:
        for letter in archive.dead_letters():
            print(letter.model_dump_json())
        return
    known = archive.cycles()
    for cycle_id in args.cycles:
        if cycle_id not in known:
            raise InputError(f"The archive has no cycle {cycle_id}. Name none to see them all.")
    output = Output(args.format, partial(newest_card, archive))
    for cycle_id in args.cycles or known:
        newest = Newest.of_archive(archive, cycle_id)
        if output.wants_rows:
            output.rows(newest.rows())
        else:
            for ranking in newest.rankings():
                output.ranking(ranking)
    output.close_table()
