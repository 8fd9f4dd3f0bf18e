"""Which format a list of files has, and whether they belong in one dataset."""

import re
from importlib import import_module

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gristmill.errors import GristmillError, check_choice
from gristmill.sources import names
from gristmill.sources.format import Format
from gristmill.sources.locating import Listing, contents, matching_pattern
from gristmill.sources.options import Options

MEDIA = ".jpg .jpeg .png .gif .bmp .webp .tif .tiff .avif .heic .ppm .pgm .dcm .wav .mp3 .flac .ogg .opus .m4a .aac"
MEDIA += " .aiff .mp4 .mkv .avi .mov .webm .bin"

# For each format: its class in `sources.formats`, and its extensions. Any other extension is text.
FORMATS = {
    "text": ("text.Text", ""),
    "bytes": ("binary.Binary", MEDIA),
    "path": ("paths.Paths", ""),
    "csv": ("csv.Csv", ".csv"),
    "tsv": ("csv.Tsv", ".tsv .tab"),
    "jsonl": ("json.Json", ".jsonl .ndjson"),
    "json": ("json.Json", ".json"),
    "parquet": ("parquet.Parquet", ".parquet .pq"),
    "arrow": ("arrow.Arrow", ".arrow .feather .ipc .arrows"),
    "npy": ("numpy.Npy", ".npy"),
    "npz": ("numpy.Npz", ".npz"),
    "ctf": ("ctf.Ctf", ".ctf"),
    "image_map": ("image_map.ImageMap", ""),
    "hdf5": ("hdf5.Hdf5", ".h5 .hdf5 .hdf .he5"),
    "pdf": ("pdf.Pdf", ".pdf"),
}
ARCHIVE = "archive"
ARCHIVE_SUFFIXES = ".tar .tgz .zip"
SPREADSHEETS = ".xlsx .xls .ods"

FORMAT_OF_SUFFIX = {
    names.suffix_code(suffix): format
    for format, (_, suffixes) in {**FORMATS, ARCHIVE: ("", ARCHIVE_SUFFIXES), "spreadsheet": ("", SPREADSHEETS)}.items()
    for suffix in suffixes.split()
}
PAPERWORK = r"(?i)(^|/)(readme|licen[cs]e|copying|notice|citation)([-_.][^/]*)?\x00"
TRAIN = "train(?:ing)?(?:set|data)?"
HELD_OUT = "(?:valid(?:ation)?|val|dev|test(?:ing)?|eval)(?:set|data)?"
EXTENSIONS = re.compile(r"/$|(\.[^./]*)+$")
SPLIT_WORD = re.compile(rf"(?i)(?<![a-z])(?:({TRAIN})|{HELD_OUT})(?![a-z])")


def formats_among(paths: pa.Array) -> pa.DictionaryArray:
    """The name of each file's format."""
    suffixes = pa.array(names.facts_of(paths).suffix).dictionary_encode()
    formats = [FORMAT_OF_SUFFIX.get(code, "text") for code in suffixes.dictionary.to_pylist()]
    distinct = sorted(set(formats))
    codes = np.array([distinct.index(format) for format in formats], np.int8)[suffixes.indices.to_numpy()]
    return pa.DictionaryArray.from_arrays(codes, distinct)


def settle_format(listing: Listing, options: Options) -> str:
    """Leaves out a README or a licence that stands beside data. The answer may be ARCHIVE."""
    if (asked := options.format) is not None:
        check_choice("format", asked, FORMATS)
    found = formats_among(listing.files.paths)
    kinds = found.dictionary.to_pylist()
    if asked != "path" and "text" in kinds and (len(kinds) > 1 or asked not in (None, "text")) and asked != "text":
        paperwork = names.matching(listing.files.paths, PAPERWORK)
        paperwork = paperwork & (found.indices.to_numpy() == kinds.index("text"))
        if not paperwork.all():
            listing.keep(~paperwork, "other_files")
            kinds = formats_among(listing.files.paths).dictionary.to_pylist()
    if kinds == [ARCHIVE] and asked != "path":
        return ARCHIVE
    if asked is None and len(kinds) > 1:
        held = contents(listing.files.paths)
        raise GristmillError(
            f"{listing.label} mixes kinds of file: {held}. Choose one with a pattern, such as "
            f'pattern="*{next(word for word in held.replace(",", "").split() if word[0] == ".")}" (--pattern), '
            "or give one format= for all."
        )
    if asked is None and kinds == ["spreadsheet"]:
        raise GristmillError(
            f"{listing.label} is a workbook. Save it as CSV, or use gm.from_data(pandas.read_excel(...))."
        )
    if asked is None and kinds == ["text"] and (options.names or options.delimiter):  # Such as iris.data.
        return "csv"
    return asked or str(kinds[0])


def is_for_members(listing: Listing, options: Options) -> bool:
    """Whether there is a pattern, and nothing but archives to choose from, and it is not about those."""
    pattern, paths = options.pattern, listing.files.paths
    if not pattern or options.format == "path" or ARCHIVE not in (found := formats_among(paths)).dictionary.to_pylist():
        return False
    archives = found.indices.to_numpy() == found.dictionary.to_pylist().index(ARCHIVE)
    return bool((archives | names.matching(paths, PAPERWORK)).all() and not matching_pattern(paths, pattern).any())


def make_format(name: str, options: Options, listing: Listing) -> Format:
    module, _, attribute = FORMATS[name][0].partition(".")
    format: Format = getattr(import_module(f"gristmill.sources.formats.{module}"), attribute)(name, options, listing)
    return format


def refuse_mixed_splits(listing: Listing) -> None:
    """Two files or folders side by side whose names differ in `train` against `test`, and in digits or extensions."""
    paths = listing.files.paths
    if listing.listed or not names.matching_few(paths, f"(?i){TRAIN}").any():
        return
    candidates = paths.filter(names.matching(paths, f"(?i)(^|[^a-z])({TRAIN}|{HELD_OUT})[^a-z]"))
    start = rf"(?i)^(?P<start>(?:[^/]*/){{0,2}}?(?:[^/]*[^a-z/])?(?:{TRAIN}|{HELD_OUT})(?:[^a-z/][^/]*)?(?:/|$))"
    starts = pc.struct_field(pc.extract_regex(names.as_text(candidates), start), [0])
    families: dict[str, dict[str, bool]] = {}
    for path in starts.drop_null().unique().to_pylist():
        words = list(SPLIT_WORD.finditer(path))
        shape = re.sub(r"(-of-\d+-)[0-9a-f]+|\d+", "*", path[words[-1].end() :])
        glob = path[: words[-1].end()] + shape + "**" * path.endswith("/")
        families.setdefault(path[: words[-1].start()] + "\0" + EXTENSIONS.sub("", shape), {})[glob] = bool(words[-1][1])
    for family in families.values():
        if len(set(family.values())) == 2:
            globs = sorted(family, key=lambda glob: (not family[glob], glob))
            calls = "".join(f"\n  gm.read({listing.label!r}, pattern={glob!r})" for glob in globs)
            raise GristmillError(
                f"{listing.label} holds both training and held-out data. Build a dataset from each:{calls}\n"
                "To merge them after all, pass a list of paths."
            )
