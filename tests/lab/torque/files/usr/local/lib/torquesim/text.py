"""The ways in which Torque and Maui write times and attributes."""

import time

FOREVER = float("inf")
DAY = 86400


def clock(seconds):
    seconds = int(seconds)
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def seconds_of(text):
    """[[[DD:]HH:]MM:]SS, so a bare number is seconds."""
    parts = text.split(":")
    if len(parts) > 4 or not all(part.isdecimal() for part in parts):
        raise ValueError(text)
    return sum(int(part) * unit for part, unit in zip(reversed(parts), (1, 60, 3600, DAY), strict=False))


def span(seconds):
    """Maui's form of a duration."""
    if seconds >= 100 * DAY:
        return "  INFINITY"
    if seconds <= -10 * DAY:
        return " -INFINITY"
    sign, seconds = "-" if seconds < 0 else "", abs(int(seconds))
    if seconds >= DAY:
        return f"{sign}{seconds // DAY}:{clock(seconds % DAY)}"
    return sign + (clock(seconds).removeprefix("0") if seconds >= 3600 else clock(seconds))


def date(moment):
    """Maui's form, without year or zone."""
    return time.ctime(moment)[:-5]


def stamp(moment, form="%m/%d/%Y %H:%M:%S"):
    return time.strftime(form, time.localtime(moment))


def plural(count, noun):
    return f"{count} {noun}{'' if count == 1 else 's'}"


def append(path, line):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a", errors="surrogateescape") as file:
        file.write(line + "\n")


def log(folder, moment, record):
    """Torque's daemons keep a file for each day."""
    append(folder / stamp(moment, "%Y%m%d"), f"{stamp(moment)}.{int(moment % 1 * 1000):03};{record}")


def wrapped(name, value):
    """An attribute in qstat -f: broken at commas where that helps, and otherwise in mid-word."""
    text = f"    {name} = "
    column = len(text)
    for index, part in enumerate(str(value).split(",")):
        if index:
            text, column = text + ",", column + 1
        if column + len(part) < 78:
            text, column = text + part, column + len(part)
            continue
        if index:
            text, column = text + "\n\t", 9
        for character in part:
            text, column = text + character, column + 1
            if column >= 78:
                text, column = text + "\n\t", 8
    return text


def xml(tag, attributes):
    """Names with a dot are grouped in an element named by their first half."""
    groups = {}
    for name, value in attributes.items():
        outer, _, inner = name.partition(".")
        value = str(value)
        for character, entity in ("&", "amp"), ("<", "lt"), (">", "gt"), ('"', "quot"):
            value = value.replace(character, f"&{entity};")
        groups[outer] = groups.get(outer, "") + (f"<{inner}>{value}</{inner}>" if inner else value)
    return f"<{tag}>" + "".join(f"<{name}>{value}</{name}>" for name, value in groups.items()) + f"</{tag}>"
