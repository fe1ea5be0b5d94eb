"""Searches the SISO-REF-010 entity types by name.

`EntityType.from_name` depends on this module, so a type here is a tuple of numbers. `protocol.siso` is the public
interface.
"""

import re
from bisect import bisect_left
from collections import Counter
from functools import cache, lru_cache
from itertools import pairwise
from typing import NamedTuple

from ..constants import PLATFORM
from .enumerations import label, read_table_lines
from .names import normalize_name

TYPE_FIELD_COUNT = 7
_MAX_LISTED_CANDIDATES = 5


class TypeEntry(NamedTuple):
    """A listed entity type: its seven numbers, from kind to extra, and its name."""

    numbers: tuple[int, ...]
    name: str

    @property
    def kind(self) -> int:
        """The entity kind."""
        return self.numbers[0]

    @property
    def country(self) -> int:
        """The country code."""
        return self.numbers[2]

    def format_numbers(self) -> str:
        """Return the numbers joined by dots, as `str` formats an EntityType."""
        return ".".join(map(str, self.numbers))


@cache
def _load_sorted_lines() -> list[str]:
    return sorted(read_table_lines("entity-types"))


@lru_cache(maxsize=4096)
def load_type_names(*leading_numbers: int) -> dict[tuple[int, ...], str]:
    """Return the name of each listed type, keyed by its significant leading numbers: four for a category, and so on.

    With `leading_numbers`, only the types that begin with them are parsed, which is much faster than parsing all.
    """
    lines = _load_sorted_lines()
    prefix = "".join(f"{number}\t" for number in leading_numbers)
    names = {}
    for line in lines[bisect_left(lines, prefix) : bisect_left(lines, prefix + "~")]:  # "~" sorts after every digit
        row = line.split("\t")
        significant_count = int(row[8])
        names[tuple(map(int, row[:significant_count]))] = row[7]
    return names


@cache
def _build_search_index() -> list[tuple[str, TypeEntry]]:
    """Return each type's normalized name and entry, in numerical order."""
    search_index = []
    for prefix, name in sorted(load_type_names().items()):
        numbers = prefix + (0,) * (TYPE_FIELD_COUNT - len(prefix))
        search_index.append((normalize_name(name), TypeEntry(numbers, name)))
    return search_index


def search_types(query: str) -> tuple[str, list[TypeEntry]]:
    """Return `query` without its country, and the matching types.

    Words in final parentheses are a country only if no name matches the whole query.
    """
    matches = _find_by_words(query)
    if matches:
        return query, matches
    name_and_country = re.fullmatch(r"(.+)\((.+)\)\s*", query)
    if not name_and_country:
        return query, []
    name, country = name_and_country.groups()
    country_pattern = _compile_word_pattern(normalize_name(country) or "0")
    return name, [entry for entry in _find_by_words(name) if country_pattern.search(_get_country_name(entry))]


def _find_by_words(query: str) -> list[TypeEntry]:
    """Return the types whose name contains every word of `query`, with matches of the whole name first."""
    words = [word for word in map(normalize_name, query.split()) if word]
    if not words:
        return []
    query_key = "".join(words)
    patterns = [_compile_word_pattern(word) for word in words]
    # The substring tests are a fast filter before the regular expressions.
    candidates = [
        (key, entry) for key, entry in _build_search_index() if words[0] in key and all(word in key for word in words)
    ]
    matches = [(key, entry) for key, entry in candidates if all(pattern.search(entry.name) for pattern in patterns)]
    if candidates and not matches:
        # SISO writes some names as one word, such as "Blackhawk", so let each word continue the previous one.
        for index, (previous_word, word) in enumerate(pairwise(words), start=1):
            compound_pattern = _compile_word_pattern(previous_word + word)
            patterns[index] = re.compile(f"{patterns[index].pattern}|{compound_pattern.pattern}", re.IGNORECASE)
        matches = [(key, entry) for key, entry in candidates if all(pattern.search(entry.name) for pattern in patterns)]
    return [entry for _, entry in sorted(matches, key=lambda match: match[0] != query_key)]


def _compile_word_pattern(word: str) -> re.Pattern[str]:
    """Return a pattern for the normalized `word`: that of `f16` matches "F-16C", but not "F-160" or "Half 16"."""
    left_boundary = r"(?<!\d)" if word[0].isdigit() else r"(?<![^\W\d_])"
    right_boundary = r"(?!\d)" if word[-1].isdigit() else ""
    return re.compile(left_boundary + r"[\W_]*".join(word) + right_boundary, re.IGNORECASE)


def resolve_type_numbers(name: str) -> tuple[int, ...]:
    """Return the seven numbers of the one type that `name`, or a part of a name, identifies.

    Raise ValueError if no type matches, or if several do, in which case the message lists the candidates.
    """
    name_without_country, matches = search_types(name)
    candidates = _select_candidates(name_without_country, matches)
    if not candidates:
        raise ValueError(
            f"no entity type is named {name!r}; give a SISO name, or seven numbers such as 1.2.225.1.3.0.0"
        )
    if _is_one_family(candidates):
        return candidates[0].numbers
    listing = "; ".join(map(_describe_candidate, candidates[:_MAX_LISTED_CANDIDATES]))
    if len(candidates) > _MAX_LISTED_CANDIDATES:
        listing += "; ..."
    advice = "Give the numbers"
    if name_without_country == name and _is_resolved_by_country(name, matches, candidates):
        advice += ", or add the country in parentheses"
    raise ValueError(f"{name!r} could mean {len(candidates)} entity types: {listing}. {advice}")


def _select_candidates(name: str, matches: list[TypeEntry]) -> list[TypeEntry]:
    """Return the types that `name` could mean, among the search results `matches`."""
    exact_matches = [entry for entry in matches if normalize_name(entry.name) == normalize_name(name)]
    # Exact matches take precedence only if one is from the country with the most matches: only Pakistan's entry is
    # named just "F-16", and few users who type that mean it.
    country_counts = Counter(entry.country for entry in matches)
    if not any(country_counts[entry.country] == max(country_counts.values()) for entry in exact_matches):
        return matches
    literal_matches = [entry for entry in exact_matches if entry.name.lower() == name.strip().lower()]
    candidates = literal_matches or exact_matches
    if any(entry.kind == PLATFORM for entry in candidates):
        return candidates
    # Only a demolition charge is named just "M1A1", but the platform "M1A1 Abrams" is at least as likely to be meant.
    return candidates + _select_platforms_by_prefix(name, matches)


def _select_platforms_by_prefix(name: str, matches: list[TypeEntry]) -> list[TypeEntry]:
    """Return the platforms in `matches` whose name is `name` followed by more words."""
    prefix = name.strip().lower() + " "
    return [entry for entry in matches if entry.kind == PLATFORM and entry.name.lower().startswith(prefix)]


def _is_one_family(candidates: list[TypeEntry]) -> bool:
    """Return whether the other candidates are variants of the first. They repeat its name, which means the family."""
    prefix = re.sub(r"(\.0)+$", "", candidates[0].format_numbers()) + "."
    return all(f"{entry.format_numbers()}.".startswith(prefix) for entry in candidates)


def _is_resolved_by_country(name: str, matches: list[TypeEntry], candidates: list[TypeEntry]) -> bool:
    """Return whether `name` becomes unambiguous with the country of one of the `candidates`."""
    for country in {entry.country for entry in candidates}:
        country_matches = [entry for entry in matches if entry.country == country]
        if _is_one_family(_select_candidates(name, country_matches)):
            return True
    return False


def _describe_candidate(entry: TypeEntry) -> str:
    """Return the numbers and name of `entry`, with the country and kind that distinguish types of one name."""
    kind = label("EntityKind", entry.kind) or f"kind {entry.kind}"
    return f"{entry.format_numbers()} is {entry.name}, {_get_country_name(entry)}, {kind.lower()}"


def _get_country_name(entry: TypeEntry) -> str:
    return label("Country", entry.country) or f"country {entry.country}"
