"""Analyse the shape of your landmarks: Procrustes fit, principal components, and tests of groups and covariates.

Writes tables, files for geomorph and MorphoJ, and shape.html.
"""

import argparse
from pathlib import Path

from itk_pgreg.cli import terminal
from itk_pgreg.cli.findings import say_left_out
from itk_pgreg.cli.terminal import say
lazy from itk_pgreg.api.atlas import load
lazy from itk_pgreg.study.intake import some


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("result", type=Path, metavar="RESULT")
    add("--groups", type=Path, metavar="FILE", help="a table with a row for each image, such as image,sex,age")
    add("--by", metavar="COLUMN", help="its column of groups (default: 'group', or the only one of words)")
    add("--covariate", action="append", default=[], metavar="COLUMN", help="a column of numbers to regress shape on")
    text = "landmarks in order along a curve, of which the inner ones slide (default: the curves of your marks)"
    add("--curve", nargs="+", action="append", default=[], metavar="LANDMARK", help=text)
    text = "what sliding makes least (default: bending)"
    add("--slide", choices=("bending", "distance", "none"), default="bending", help=text)
    add("--omit", nargs="+", action="extend", default=[], metavar="LANDMARK", help="landmarks to do without")
    text = "images to do without: those with a doubtful landmark, those that lack one, or those far from the mean"
    add(
        "--leave-out", nargs="+", action="extend", default=[], choices=("doubtful", "incomplete", "outliers"), help=text
    )
    add("--permutations", type=terminal.positive, default=9999, metavar="N", help="for each test (default: 9999)")
    add("--seed", type=int, default=0, metavar="N", help="of the permutations")
    add("--distances", action="store_true", help="also write the Procrustes distance between each two images")
    terminal.add_scale(parser)
    terminal.add_output(parser, "DIR", "the folder to write")


def run(arguments: argparse.Namespace) -> None:
    options = {
        name: getattr(arguments, name) for name in ("by", "slide", "omit", "leave_out", "permutations", "seed", "scale")
    }
    found = load(arguments.result).shape(
        arguments.groups, covariates=arguments.covariate, curves=arguments.curve, **options
    )
    found.save(arguments.output, overwrite=arguments.overwrite, distances=arguments.distances)
    shares = ", ".join(f"{100 * share:.0f}" for share in found.explained[:3])
    say(f"{len(found.images)} specimens, {len(found.landmarks)} landmarks. The first components explain {shares} %")
    for test in found.tests:
        term = test["term"] + f", allowing for {test['allowing_for']}" * bool(test["allowing_for"])
        say(f"  {term}: {100 * test['r_squared']:.1f} % of the variance, p = {test['p']:.2g}")
    for count, what in (
        (sum(row["status"] == "doubtful" for row in found.rows), "doubtful"),
        (sum(bool(row["estimated"]) for row in found.rows), "estimated"),
    ):
        if count:
            say(f"Specimens with {what} landmarks: {count}; scores.csv names them")
    if found.outliers:
        say(f"Far from the mean shape, so worth a look: {some(found.outliers)}")
    left_out = {row["image"]: row["reason"] for row in found.left_out if row["left_out_of"] == "everything"}
    say_left_out(left_out, found.notes, arguments.output / "left_out.csv")
    say(f"Open {arguments.output / 'shape.html'}")
