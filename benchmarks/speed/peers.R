# Times an installed exametrika or clustord: Rscript peers.R JOB FILE CLASSES [OPTION]
# Prints its metrics as JSON. Putting the data in the peer's own format is not timed.

# As `measure_best_time` in worker.py.
measure_best_time <- function(call) {
  seconds <- c()
  while (length(seconds) < 30 && (length(seconds) < 3 || sum(seconds[-1]) < 1)) {
    set.seed(1)
    elapsed <- system.time(capture.output(value <- suppressMessages(call())))
    seconds <- c(seconds, elapsed[["user.self"]] + elapsed[["sys.self"]])
    if (min(seconds) > 5) break
  }
  list(seconds = min(seconds), value = value)
}

print_metrics <- function(...) {
  metrics <- c(...)
  cat("\n{", paste(sprintf('"%s": %.6f', names(metrics), metrics), collapse = ", "), "}\n")
}

# exametrika reports the expected complete-data log-likelihood, so take the marginal one from its profiles.
compute_marginal_log_likelihood <- function(fit, answers) {
  by_rank <- 0
  for (item in names(answers)) {
    profile <- if (is.null(fit$ICRP)) {
      rbind(1 - fit$IRP[item, ], fit$IRP[item, ])
    } else {
      as.matrix(fit$ICRP[fit$ICRP$ItemLabel == item, -(1:2)])
    }
    terms <- log(profile[as.integer(factor(answers[[item]])), ])
    terms[is.na(answers[[item]]), ] <- 0
    by_rank <- by_rank + terms
  }
  row_maximum <- apply(by_rank, 1, max)
  sum(row_maximum + log(rowMeans(exp(by_rank - row_maximum))))
}

time_rank_fit <- function(frame, n_ranks, ...) {
  data <- suppressMessages(exametrika::dataFormat(frame))
  options <- list(...)
  run <- measure_best_time(function() do.call(exametrika::LRA, c(list(data, nrank = n_ranks), options)))
  print_metrics(seconds = run$seconds, log_likelihood = compute_marginal_log_likelihood(run$value, frame[-1]))
}

time_som_fit <- function(frame, n_ranks, epochs) {
  time_rank_fit(frame, n_ranks, method = "SOM", maxiter = as.integer(epochs))
}

time_iteration <- function(frame, n_ranks) {
  answers <- as.matrix(frame[-1]) + 0
  observed_mask <- answers * 0 + 1
  run <- measure_best_time(function() exametrika:::emclus_isotonic(answers, observed_mask, n_ranks, 1, 1, maxiter = 5))
  print_metrics(seconds = run$seconds / run$value$iter)
}

time_mixture_fit <- function(frame, n_clusters, effects) {
  long <- clustord::mat_to_df(as.matrix(frame[-1]))
  formula <- if (effects == "cluster * item") Y ~ ROWCLUST * COL else Y ~ ROWCLUST + COL
  run <- measure_best_time(function() clustord::clustord(formula, "POM", RG = n_clusters, long_df = long))
  print_metrics(seconds = run$seconds, log_likelihood = run$value$EMstatus$best_lli)
}

time_biclustering_fit <- function(frame, n_ranks, n_fields, method) {
  data <- suppressMessages(exametrika::dataFormat(frame))
  run <- measure_best_time(function() {
    exametrika::Biclustering(data, ncls = n_ranks, nfld = as.integer(n_fields), method = method, verbose = FALSE)
  })
  print_metrics(seconds = run$seconds)
}

jobs <- list(
  ranks = time_rank_fit, som = time_som_fit, pass = time_iteration, mixture = time_mixture_fit,
  bicluster = time_biclustering_fit
)
arguments <- commandArgs(trailingOnly = TRUE)
if (arguments[1] != "version") {
  do.call(jobs[[arguments[1]]], c(list(read.csv(arguments[2]), as.integer(arguments[3])), arguments[-(1:3)]))
} else if (nzchar(system.file(package = arguments[2]))) {
  cat(format(packageVersion(arguments[2])))
}
