"""`lfpcodec archive`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

import lfpcodec
from lfpcodec.bitstream.limits import MAX_PIXELS
from lfpcodec.cli import options
from lfpcodec.cli.console import INCOMPLETE, progress, say, stopping_cleanly
from lfpcodec.encoder.settings import EncoderSettings
from lfpcodec.errors import SettingsError

if TYPE_CHECKING:
    from lfpcodec.trees.manifest import Entry


def archive(
    tree: Annotated[str, Argument(metavar="TREE", help="A folder of videos. With --verify, it may be left out.")],
    mirror: Annotated[str | None, Argument(metavar="MIRROR", help="The folder for their streams.")] = None,
    verify: Annotated[bool, Option("--verify", help="Encode nothing, and check every stream.")] = False,
    manifest: Annotated[Path | None, Option(metavar="FILE", help="By default, manifest.csv in the mirror.")] = None,
    lossless: Annotated[bool, Option("--lossless", help="Keep every sample, which is the default here.")] = False,
    max_error: options.MaxError = None,
    qp: Annotated[int | None, Option(metavar="0..51", help="Code with loss, at this quantiser.")] = None,
    bitrate: options.Bitrate = None,
    preset: options.PresetChoice = EncoderSettings.preset,
    keyint: options.Keyint = EncoderSettings.keyint,
    predictor: options.PredictorChoice = EncoderSettings.predictor,
    parity: options.Parity = None,
    video_only: options.VideoOnly = False,
    size: options.Size = None,
    pix_fmt: options.RawPixFmt = None,
    fps: options.Fps = None,
    salvage: Annotated[bool, Option("--salvage", help="Keep the whole frames of damaged sources.")] = False,
    force: Annotated[bool, Option("--force", help="Replace streams of other sources or settings.")] = False,
    model: options.Models = None,
    max_pixels: options.MaxPixels = MAX_PIXELS,
    threads: options.Threads = None,
    jobs: options.Jobs = 1,
    cluster: options.Cluster = None,
) -> None:
    """Encode a tree of videos into a mirror, or verify one.

    It is lossless unless told otherwise, skips what is finished, and goes on past failures. Exits with 0 if the mirror
    holds everything, 1 if anything failed, and 3 if something isn't kept, or a stream has no source.
    """
    options.check_qp_or_bitrate(qp, bitrate)
    settings = EncoderSettings(
        predictor=predictor,
        qp=qp,
        bitrate=options.parse_bitrate(bitrate),
        lossless=lossless,
        max_error=max_error,
        preset=preset,
        keyint=keyint,
        parity=parity,
        video_only=video_only,
    )
    if mirror is None and not verify:
        raise SettingsError("give a folder for the mirror too, or --verify to check a mirror alone")
    if verify and (force or salvage):
        raise SettingsError("--verify encodes nothing, so drop --force and --salvage")
    with (
        stopping_cleanly(lambda: "" if verify else "the same command goes on from here"),
        progress("Files", None) as add,
    ):

        def tell(entry: "Entry") -> None:
            add()
            lacks = f"lacks {entry.lacks}" if entry.lacks and not entry.failed else ""
            remarks = "; ".join(filter(None, (lacks, entry.detail)))
            say(": ".join(filter(None, (entry.outcome, entry.source or entry.stream, remarks))))

        if mirror is not None and not verify:
            report = lfpcodec.encode_tree(
                tree,
                mirror,
                settings,
                manifest=manifest,
                size=options.parse_size(size),
                pix_fmt=pix_fmt,
                fps=fps,
                salvage=salvage,
                overwrite=force,
                threads=threads,
                jobs=jobs,
                cluster=cluster,
                on_entry=tell,
                notify=say,
            )
        else:
            report = lfpcodec.verify_tree(
                None if mirror is None else tree,
                tree if mirror is None else mirror,
                manifest=manifest,
                models=model or (),
                max_pixels=max_pixels,
                threads=threads,
                jobs=jobs,
                cluster=cluster,
                on_entry=tell,
                notify=say,
            )
    outcomes = Counter(entry.outcome for entry in report.entries)
    say(f"{', '.join(f'{number:,} {outcome}' for outcome, number in outcomes.items())}. See {report.manifest}.")
    if not report.complete:
        raise Exit(1 if report.failed else INCOMPLETE)
