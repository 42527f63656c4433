"""Every public verb shows its options in its signature and in `help()`."""

import inspect
import pydoc
from dataclasses import fields
from typing import get_type_hints

import pytest

import gpuscan
from gpuscan.options.declaration import File, kind_of
from gpuscan.options.verbs import VERBS, IgentOptions, MdrOptions, ScanOptions


@pytest.mark.parametrize("name", VERBS)
def test_a_verb_has_each_option_as_a_typed_parameter(name):
    function = getattr(gpuscan, name)
    parameters, hints = inspect.signature(function).parameters, get_type_hints(function)
    declared = {option.name: option for option in fields(VERBS[name])}
    assert parameters.keys() == declared.keys() == hints.keys() - {"return"}
    page = pydoc.plain(pydoc.render_doc(function))
    for key, parameter in parameters.items():
        assert parameter.default is inspect.Parameter.empty or parameter.default == declared[key].default
        assert f"{key}: " in page


def test_operands_come_first_and_all_else_is_a_keyword():
    parameters = inspect.signature(gpuscan.pair).parameters.values()
    assert [each.name for each in parameters if each.kind is not each.KEYWORD_ONLY] == [
        "genotypes",
        "snp1",
        "snp2",
    ]


def test_merge_takes_every_file_that_a_search_reads():
    searches = (ScanOptions, MdrOptions, IgentOptions)
    files = {option.name for each in searches for option in fields(each) if isinstance(kind_of(option), File)}
    assert {"pheno", "set", "start"} <= files <= inspect.signature(gpuscan.merge).parameters.keys()
