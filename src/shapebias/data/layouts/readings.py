"""All readings of a dataset's classes. We go on where they agree, or one clearly explains it."""

import contextlib
import posixpath
from collections.abc import Callable, Mapping

from shapebias.common.errors import UserError, first_few
from shapebias.data.layouts import cells, file_names
from shapebias.data.layouts.folders import are_parts, from_folders
from shapebias.data.layouts.labelled import Labelled, advice, in_test_folder
from shapebias.data.layouts.rivals import Reading, disagreement, follows, rivals_of, ways_to_read
from shapebias.data.layouts.sheets import BrokenTable
from shapebias.data.layouts.table_files import Tables

# The class of each image when the study last ran.
LastLabels = Callable[[], Mapping[str, str]]
HOW_TO_LABEL = (
    "Put them in one folder per class, name them like cat.12.jpg, or add a table with the "
    "columns id and label."
)


def choose_reading(tables: Tables, last_labels: LastLabels) -> Reading:
    keys, labelling = tables.keys, tables.labelling()
    layout = keys.implied_layout or ("table" if labelling and keys.table else None)
    try:
        own, fault = _from_paths(tables, layout), None
    except UserError as error:
        own, fault = [], error
    if own and not keys.layout and (whole := _completed(own[0], tables)):
        return whole
    if layout in ("folders", "names"):
        return own[0] if own else _refuse(tables, layout, fault)
    if not labelling:
        labelling = tables.labelling(second_choice=True)
        rivals = rivals_of(own[0] if own else None, tables) if own or not labelling else []
        if own and (not rivals or _folders_stand(own[0], rivals, tables, last_labels)):
            _check_nothing_is_unread(own[0], tables)
            return _agreed(own)
        if rivals and not labelling:
            raise _not_clear([*rivals, *own], tables)
    if not (by_table := tables.labels(labelling)):
        return _refuse(tables, layout, fault)
    cells.check_labels(by_table, keys)
    is_guess = any(columns.is_guess for columns in labelling.values())
    sure = [r for r in own if not r.is_weak or (is_guess and r.keys["layout"] == "names")]
    return _agreed([Reading({"layout": "table"}, by_table, False, tuple(labelling)), *sure])


def _folders_stand(
    own: Reading, rivals: list[Reading], tables: Tables, last_labels: LastLabels
) -> bool:
    """Against an untitled list that only divides their classes, or in a study that has used them.

    They then get a note. A column that is titled as labels is never passed over.
    """
    titled = [name for name, columns in tables.found.items() if columns.is_titled_as_labels]
    if own.is_weak or own.keys["layout"] != "folders" or titled:
        return False
    labels = own.found.labels
    untitled = [rival for rival in rivals if rival.is_weak]
    finer = [rival for rival in rivals if follows(labels, rival.found.labels)]
    if any(rival not in untitled and rival not in finer for rival in rivals):
        return False
    if not (untitled == finer == rivals or _were_the_classes(labels, last_labels())):
        return False
    own.found.notes += [
        f"The classes are the folders, though {first_few(rival.tables)} sorts the images another "
        f"way: {rival}. To confirm the folders, set {advice(**own.keys)}."
        for rival in rivals
    ]
    return True


def _were_the_classes(labels: Mapping[str, str], last: Mapping[str, str]) -> bool:
    """For most of the images, though `rename` may have joined some."""
    return 2 * len(last.keys() & labels) > len(labels) and follows(last, labels)


def _not_clear(readings: list[Reading], tables: Tables) -> UserError:
    doubts = (
        f"{n}: {c.doubt} " for n, c in tables.found.items() if c.doubt and not c.lacks_a_choice
    )
    return UserError(
        f"{''.join(doubts)}The classes are not clear. Add the keys of one of these readings, or "
        "set `label_column` to one of the other columns:" + "".join(f"\n  {r}" for r in readings)
    )


def _from_paths(tables: Tables, layout: str | None) -> list[Reading]:
    images, keys, readings = tables.images, tables.keys, []
    # `layout` alone ignores all tables, and their groups would be lost.
    needed = [n for n, c in tables.found.items() if {c.group, c.split} != {None}]
    more = {"table": needed} if needed and not keys.names_a_table else {}
    if layout in (None, "folders") and (found := from_folders(images, keys.class_folder)):
        is_weak = not layout and are_parts(set(found.labels.values()))
        readings.append(Reading({"layout": "folders", **more}, found, is_weak))
    if layout in (None, "names"):
        sure = keys.label_pattern or (file_names.NUMBERED if layout else file_names.DOTTED)
        found = file_names.from_names(images, sure)
        is_weak = not found
        has_rival = any(not r.is_weak for r in readings) or (found and tables.labelling())
        if not (layout or has_rival or (tables.doubts and not tables.found)):
            found = file_names.from_names(images, file_names.NUMBERED) or found
        if found:
            readings.append(Reading({"layout": "names", **more}, found, is_weak))
    return readings


def _completed(own: Reading, tables: Tables) -> Reading | None:
    """Class folders for training, and tables that put the other images into those classes."""
    classes, fitting = set(own.found.labels.values()), {}
    if own.keys["layout"] != "folders" or len(own.found.labels) == len(tables.images):
        return None
    spelt = {label.casefold(): label for label in classes}
    for name, _, ways in ways_to_read(tables):
        read = {}
        for title, way in ways.items():
            with contextlib.suppress(UserError):
                labels = tables.read({name: way}).labels
                if labels.keys().isdisjoint(own.found.labels) and len(set(labels.values())) > 1:
                    read[title] = labels
        fits = [t for t in read if {label.casefold() for label in read[t].values()} <= spelt.keys()]
        if len(fits) == 1 and "sample" not in name.lower():
            fitting[name] = ways[fits[0]]
        elif read and not tables.labelling():
            if in_test_folder(image := min(name for each in read.values() for name in each)):
                continue
            raise UserError(
                f"{name} lists images such as {image}, but no one column of it holds the names of "
                f"the class folders. Write those, or ignore it with {advice(layout='folders')}."
            )
    if not (more := tables.labels(fitting)):
        return None
    more.labels = {n: c if c in classes else spelt[c.casefold()] for n, c in more.labels.items()}
    whole = Labelled(f"{own.found.layout}, and {more.layout}", own.found.labels | more.labels)
    whole.labels = dict(sorted(whole.labels.items()))
    rejected = own.found.rejected | more.rejected
    whole.rejected = {name: why for name, why in rejected.items() if name not in whole.labels}
    whole.orphans, whole.groups = more.orphans, more.groups
    return Reading({}, whole, False, tuple(fitting))


def _check_nothing_is_unread(own: Reading, tables: Tables) -> None:
    """Only a table that cannot be opened at all casts doubt on plain class folders."""
    is_sure = own.keys["layout"] == "folders" and not own.is_weak
    if is_sure and not any(isinstance(fault, BrokenTable) for _, fault in tables.unread.values()):
        return
    if listing := tables.unread_listing():
        name, fault = listing
        if not is_sure or isinstance(fault, BrokenTable):
            raise UserError(
                f"{name} lists the images, and may hold their classes, but cannot be read: {fault} "
                f"Or ignore it: {own}."
            )


def _agreed(readings: list[Reading]) -> Reading:
    first, *others = readings
    for other in others:
        if name := disagreement(first.found.labels, other.found.labels):
            raise UserError(
                f"Two readings are possible: {name} is '{first.found.labels[name]}' by the "
                f"{first.found.layout}, and '{other.found.labels[name]}' by the "
                f"{other.found.layout}. Set {advice(**first.keys)} or {advice(**other.keys)}."
            )
    return first


def _refuse(tables: Tables, layout: str | None, fault: UserError | None) -> Reading:
    if fault:
        raise fault
    doubts = [
        f"{name}: {columns.doubt}" if columns.doubt else f"{name} has no label column."
        for name, columns in tables.found.items()
        if not columns.has_labels
    ]
    unread = [str(listing[1])] if (listing := tables.unread_listing()) else []
    folders = first_few({posixpath.dirname(name) or "the folder itself" for name in tables.images})
    how = f" with `layout: {layout}`" if layout else ""
    general = f"Cannot tell the classes of the images in {folders}{how}. {HOW_TO_LABEL}"
    message = [*unread, *doubts, *tables.doubts, general][0]
    if tables.doubts and not layout and (by_name := _from_paths(tables, "names")):
        message += f" Or ignore it: {by_name[0]}."
    raise UserError(message)
