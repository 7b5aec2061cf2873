"""What the commands say about a result."""

from collections import Counter
from collections.abc import Sequence

from itk_pgreg.cli.terminal import say
lazy from itk_pgreg.api.atlas import Atlas

LISTED = 10
STATUSES = ("failed", "unreadable", "doubtful", "skipped", "ok")


def some(names: Sequence[str], most: int = LISTED) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most} more" * (len(names) > most)


def say_verdicts(atlas: Atlas) -> None:
    """Any doubt about the whole set comes first, then the counts, then the images that need a look."""
    for warning in atlas.warnings:
        say(f"Warning: {warning}")
    counts = Counter(row.status for row in atlas.rows)
    say(f"{len(atlas)} inputs: " + ", ".join(f"{counts[s]} {s}" for s in ("ok", *STATUSES[:-1]) if counts[s]))
    weak = atlas.model.statistics.weak
    flagged = [row for row in atlas.rows if row.reason and not (weak and row.status == "doubtful")]
    for row in sorted(flagged, key=lambda row: STATUSES.index(row.status))[:LISTED]:
        say(f"  {row.status}: {row.image}: {row.reason}")
    if len(flagged) > LISTED:
        say(f"  and {len(flagged) - LISTED} more in images.csv")
    say(f"Report: {atlas.folder and atlas.folder / 'report.html'}")


def say_findings(atlas: Atlas) -> None:
    """What the last change met with."""
    report = atlas.mark_report
    if report.unknown:
        say(f"Warning: not among the images, so their marks are ignored: {some(report.unknown)}")
    for conflict in report.conflicts:
        say(f"Conflict: {conflict}")
    for note in report.notes:
        say(note)
    if report.change:
        change = atlas.history()[report.change - 1]
        say(f"Change {report.change}: {change['what']}" + f" ({change['entries']} new)" * bool(change["entries"]))


def say_marks(atlas: Atlas, findings: bool = True) -> None:
    report = atlas.mark_report
    if findings:
        say_findings(atlas)
    if report.unused:
        say(f"Warning: did not register, so their marks are not passed on: {some(report.unused)}")
    for image, landmarks in list(report.disagreeing.items())[:LISTED]:
        say(f"Look at {image}, landmarks {some(landmarks)}: its fit and its marks differ there. The marks stand")
    if errors := report.leave_one_out:
        mean = sum(errors.values()) / len(errors)
        say(f"Leave-one-out error over {len(errors)} marked images: {mean:.2f} {report.unit}")
    if atlas.landmark_names and atlas.folder:
        say(f"{len(atlas.landmark_names)} landmarks on each image: {atlas.folder / 'landmarks.csv'}")
