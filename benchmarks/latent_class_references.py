"""`LatentClass` against values from poLCA, glca, mirt, Stata and an independent sandwich.

Usage: python benchmarks/latent_class_references.py DATA_DIRECTORY

A value matches if it rounds to the reference.
"""

import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import ordmix as om

type Comparison = tuple[str, str, object]  # a name, the reference as printed, and our values

# poLCA 1.6.0.1: log-likelihood, parameters, G2, X2 and the proportions.
POLCA = {
    ("carcinoma", 2): "-317.2568 15 62.365 92.648 .5012 .4988",
    ("carcinoma", 3): "-293.7050 23 15.262 20.503 .4447 .3736 .1817",
    ("carcinoma", 4): "-289.2858 31 6.424 10.084 .3751 .3430 .1882 .0936",
    ("gss82", 2): "-2783.2680 13 79.337 93.253 .8077 .1923",
    ("gss82", 3): "-2754.5454 20 21.892 23.532 .6208 .2070 .1723",
    ("gss82", 4): "-2746.6208 27 6.043 5.113 .5721 .2209 .1790 .0280",
    ("values", 2): "-504.4677 9 2.720 2.720 .7208 .2792",
    ("cheating", 2): "-440.0271 9 7.764 8.323 .8394 .1606",
}
ITEM_COUNTS = {"cheating": 4, "election": 12, "gss08": 6}
DIET = "citrus oth_fruit dark_green tomatoes oth_red oth_veg whole_grain nuts".split()


def read_tables(directory: Path, name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the items, and the whole table."""
    table = pd.read_csv(directory / f"{name}.csv", index_col=0)
    return table.iloc[:, : ITEM_COUNTS.get(name)], table


def fit_classes(class_count: int, data, **roles) -> om.Fit:
    return om.LatentClass(class_count).fit(data, method="ml", progress=False, **roles)


def list_basics(fit: om.Fit) -> list[float]:
    return [fit.log_likelihood, fit.n_parameters, *fit.proportions]


def compute_contrast(fit: om.Fit, parameter: str, level: str, first: int, second: int):
    """Return the difference of two classes' coefficients, and its standard error."""
    keys = [(parameter, f"{level}:{r}" if level else r) for r in (first, second)]
    signs = np.array([1, -1])
    variance = signs @ fit.compute_covariance().loc[keys, keys].to_numpy() @ signs
    return fit.parameters["estimate"][keys] @ signs, np.sqrt(variance)


def list_logits(fit: om.Fit, covariate: str) -> list[float]:
    """The intercept and the slope of each class against the first."""
    return [
        compute_contrast(fit, parameter, level, r, 1)[0]
        for r in fit.classes[1:]
        for parameter, level in (("intercept", ""), ("covariate_effect", covariate))
    ]


def compare_polca(directory: Path) -> Iterator[Comparison]:
    for (name, class_count), reference in POLCA.items():
        fit = fit_classes(class_count, read_tables(directory, name)[0])
        statistics = fit.compute_goodness_of_fit(0)["statistic"]
        values = [*list_basics(fit)[:2], *statistics[:2], *fit.proportions]
        yield f"{name}, {class_count} classes", reference, values
        if m2 := {"values": "1.066364", "cheating": "8.166898"}.get(name):
            yield f"{name}, M2 (mirt)", m2, [statistics["m2"]]

    items, table = read_tables(directory, "cheating")
    fit = fit_classes(2, items[table["GPA"].notna()], covariates=table[["GPA"]].dropna())
    yield "cheating ~ GPA", "-429.6384 10 .8219 .1781", list_basics(fit)
    yield "  logits", "0.1134 -0.8425", list_logits(fit, "GPA")

    items, table = read_tables(directory, "election")
    fit = fit_classes(3, items.dropna())
    yield "election, complete", "-16714.6591 110 .4194 .3198 .2608", list_basics(fit)
    yield "election, all", "-21311.5357 110 .4313 .2908 .2779", list_basics(fit_classes(3, items))
    complete = table[[*items, "PARTY"]].dropna()
    fit = fit_classes(3, complete, covariates=["PARTY"])
    yield "election ~ PARTY", "-16222.3233 112 .3859 .3405 .2736", list_basics(fit)
    yield "  logits", "-3.8181 0.7933 1.1615 -0.5744", list_logits(fit, "PARTY")


def compare_stata(directory: Path) -> Iterator[Comparison]:
    fit = fit_classes(2, read_tables(directory, "values")[0], tolerance=1e-15)
    first = fit.estimate_profiles().xs((2, 1), level=["category", "class"])
    rows = pd.concat([fit.parameters.loc[[("proportion", 2)]], first])
    p, errors = rows["estimate"].to_numpy(), rows["std_error"].to_numpy()
    yield "values, error of the proportion", ".0580926", errors[:1]
    logits = "-0.9482041 0.9128742 -0.7099072 -0.6014307 -1.880142"
    yield "values, logits (Stata)", logits, np.log(p / (1 - p))
    yield "  errors", "0.2886333 0.1974695 0.2249096 0.2123096 0.3337665", errors / (p * (1 - p))


def compare_glca(directory: Path) -> Iterator[Comparison]:
    items, table = read_tables(directory, "gss08")
    factors = table[["DEGREE", "SEX"]].astype("category")
    yield "gss08, pooled", "-687.45 20", list_basics(fit_classes(3, items))[:2]
    fit = fit_classes(3, items, covariates=factors[["DEGREE"]])
    yield "gss08, proportions by DEGREE", "-672.41 26", list_basics(fit)[:2]
    separate = [list_basics(fit_classes(3, rows))[:2] for _, rows in items.groupby(table["DEGREE"])]
    yield "gss08, items too by DEGREE", "-650.95 80", np.sum(separate, axis=0)
    fit = fit_classes(3, items, covariates=factors)
    yield "gss08, by DEGREE + SEX", "-666.7097 28", list_basics(fit)[:2]
    *others, reference = fit.profiles.xs(2, level="category").mean().sort_values().index
    term = fit.parameters.loc["covariate_effect"].index[-1].rpartition(":")[0]
    effects = sorted(compute_contrast(fit, "covariate_effect", term, r, reference) for r in others)
    yield "  SEX", "-1.1140 -1.0306", [estimate for estimate, _ in effects]
    print(f"Errors of SEX: {effects[0][1]:.3f}, {effects[1][1]:.3f} (glca prints 0.091, 0.100)")


def compare_sandwich(directory: Path) -> Iterator[Comparison]:
    table = read_tables(directory, "nhanes_diet")[1]
    weights, strata, psu = (table[name] for name in ("sample_wt", "stratum_id", "cluster_id"))
    jackknife = pd.DataFrame(
        {
            unit: weights * (psu != unit) * (1 + (strata == strata[psu == unit].iloc[0]))
            for unit in psu.unique()
        }
    )
    designs = {
        "over people": (".01823", {}),
        "with strata and PSUs": (".02172", {"strata": strata, "psu": psu}),
        "by the jackknife": (".02172", {"replicate_weights": jackknife}),
    }
    for name, (reference, options) in designs.items():
        fit = fit_classes(2, om.Responses(table[DIET], weights=weights, nominal=True, **options))
        yield (
            f"nhanes_diet, error {name}",
            reference,
            [fit.parameters["std_error"]["proportion", 1]],
        )
    yield "nhanes_diet", "-19691.2532 49 .5318", list_basics(fit)[:3]
    yield "  trace", "111.77", [fit.compute_information_criteria()["design_n_parameters"]]


def main() -> None:
    warnings.simplefilter("ignore", om.OrdmixWarning)
    mismatch_count = value_count = 0
    for compare in compare_polca, compare_stata, compare_glca, compare_sandwich:
        for name, reference, values in compare(Path(sys.argv[1])):
            printed = []
            for text, value in zip(reference.split(), values, strict=True):
                digits = len(text.partition(".")[2])
                is_match = abs(value - float(text)) <= 0.5 * 10**-digits
                printed.append(text if is_match else f"{value:.{digits + 2}f} (expected {text})")
                mismatch_count, value_count = mismatch_count + (not is_match), value_count + 1
            print(f"{name:<42}{'  '.join(printed)}")
    print(f"{value_count - mismatch_count} of {value_count} values match.")


if __name__ == "__main__":
    main()
