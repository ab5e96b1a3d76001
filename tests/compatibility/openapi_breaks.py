"""Finds what a later OpenAPI document has taken away from an earlier one."""

_PROSE = {"description", "title", "summary", "example", "examples", "tags", "version"}
_UPPER_LIMITS = {"maximum", "exclusiveMaximum", "maxLength", "maxItems"}
_LOWER_LIMITS = {"minimum", "exclusiveMinimum", "minLength", "minItems"}
_RESTRICTIONS = _UPPER_LIMITS | _LOWER_LIMITS | {"pattern", "enum", "required"}


def breaks(earlier, later):
    """Returns the place of each change that could break a program."""
    return list(_compare(_inline(earlier["paths"], earlier), _inline(later["paths"], later), ()))


def _inline(node, document):
    if isinstance(node, list):
        return [_inline(item, document) for item in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        node = document["components"]["schemas"][node["$ref"].rpartition("/")[2]] | node
    return {name: _inline(value, document) for name, value in node.items() if name != "$ref"}


def _compare(earlier, later, place):
    if not (isinstance(earlier, dict) and isinstance(later, dict)):
        if earlier != later:
            yield place
        return
    in_request = "responses" not in place
    has_names_as_keys = place[-1:] == ("properties",)
    for key in earlier.keys() | later.keys():
        old, new, here = earlier.get(key), later.get(key), (*place, key)
        if has_names_as_keys:
            yield from _compare(old, new, here) if key in earlier else ()
        elif key == "parameters":
            yield from _compare_parameters(old or [], new or [], here)
        elif key in _PROSE:
            continue
        elif key not in earlier:
            if in_request and key in _RESTRICTIONS and new:
                yield here
        elif key == "anyOf" and new:
            if not all(any(not list(_compare(o, n, here)) for n in new) for o in old):
                yield here
        elif key in _RESTRICTIONS:
            if not _restriction_is_compatible(key, old, new, in_request):
                yield here
        else:
            yield from _compare(old, new, here)


def _compare_parameters(earlier, later, place):
    old, new = ({item["name"]: item for item in items} for items in (earlier, later))
    for name in old:
        yield from _compare(old[name], new.get(name), (*place, name))
    yield from ((*place, name) for name in new.keys() - old.keys() if new[name].get("required"))


def _restriction_is_compatible(key, old, new, in_request):
    """A request's may be loosened. A reply's may not, since clients parse by it."""
    if new is None:
        return in_request
    if key == "enum":
        return set(old) <= set(new) if in_request else set(old) == set(new)
    if key == "required" and isinstance(old, list):
        return set(new) <= set(old) if in_request else set(old) <= set(new)
    if in_request and key in _UPPER_LIMITS | _LOWER_LIMITS:
        return new >= old if key in _UPPER_LIMITS else new <= old
    return old == new
