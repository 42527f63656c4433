"""The names of genotype files, each marked with its format."""

import os
from pathlib import Path
from typing import ClassVar

from gpuscan.options.declaration import StrPath, is_path
from gpuscan.runtime.errors import InputError


class GenotypeFiles:
    """The files of one cohort; several names are its chromosomes or other parts, in order."""

    flag: ClassVar[str]
    help: ClassVar[str]
    several = True
    # The files of a fileset: calls, variants, samples. Empty where one file holds everything.
    suffixes: tuple[str, ...] = ()

    def __init__(self, *names: StrPath) -> None:
        if not names or not all(map(is_path, names)):
            kind = type(self).__name__
            raise InputError(
                f"{kind} takes one path or more, as in {kind}('chr1', 'chr2') or {kind}(*paths)."
            )
        self.names = tuple(os.fspath(name) for name in names)

    def paths(self) -> list[Path]:
        """Every file that is read."""
        return [path for name in self.names for path in self.files_of(name)]

    @classmethod
    def files_of(cls, name: StrPath) -> list[Path]:
        """The files behind one name. A fileset goes by its prefix or by the path of any of its files."""
        if not cls.suffixes:
            return [Path(name)]
        stem = os.fspath(name)
        if stem.endswith(cls.suffixes) and not os.path.exists(stem + cls.suffixes[0]):
            stem = os.path.splitext(stem)[0]
        return [Path(stem + suffix) for suffix in cls.suffixes]

    def __str__(self) -> str:
        return " ".join(self.names)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self.names))})"


class Bfile(GenotypeFiles):
    """PLINK 1 filesets, by prefix."""

    flag, help = "--bfile", "genotypes in PREFIX.bed, .bim and .fam; one prefix, or one per part"
    suffixes = (".bed", ".bim", ".fam")


class Pfile(GenotypeFiles):
    """PLINK 2 filesets, by prefix."""

    flag, help = "--pfile", "genotypes in PREFIX.pgen, .pvar and .psam"
    suffixes = (".pgen", ".pvar", ".psam")

    @classmethod
    def files_of(cls, name: StrPath) -> list[Path]:
        pgen, pvar, psam = super().files_of(name)
        compressed = Path(f"{pvar}.zst")
        return [pgen, compressed if compressed.exists() and not pvar.exists() else pvar, psam]


class Vcf(GenotypeFiles):
    """VCF, gzipped VCF or BCF files."""

    flag, help = "--vcf", "genotypes in VCF or BCF files"


class Table(GenotypeFiles):
    """A table as the MDR program reads it: a header, a column for each SNP, and the trait last."""

    flag, help = "--table", "genotypes and trait in the MDR program's text format"
    several = False

    def __init__(self, path: StrPath) -> None:
        super().__init__(path)


FORMATS = (Bfile, Pfile, Vcf, Table)


def named_files(genotypes: object) -> GenotypeFiles | None:
    """The files that a verb's `genotypes` stands for, unless it holds the calls itself."""
    return (
        Bfile(genotypes)
        if is_path(genotypes)
        else genotypes
        if isinstance(genotypes, GenotypeFiles)
        else None
    )
