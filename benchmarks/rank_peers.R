# An installed mirt or exametrika on a CSV of scored items: Rscript rank_peers.R JOB FILE [RANKS]
# Prints one number: a held-out log-likelihood, with row i in fold i mod 5, or CPU seconds.

sum_log_likelihood <- function(answers, get_profile, weights) {
  by_node <- matrix(log(weights), nrow(answers), length(weights), byrow = TRUE)
  for (item in seq_along(answers)) {
    terms <- log(pmax(get_profile(item), 1e-300))[answers[[item]] + 1, , drop = FALSE]
    by_node <- by_node + ifelse(is.na(terms), 0, terms)
  }
  maxima <- apply(by_node, 1, max)
  sum(maxima + log(rowSums(exp(by_node - maxima))))
}

cross_validate <- function(answers, score_fold) {
  folds <- (seq_len(nrow(answers)) - 1) %% 5
  sum(sapply(0:4, function(fold) {
    training <- answers[folds != fold, ]
    score_fold(training[rowSums(!is.na(training)) > 0, ], answers[folds == fold, ])
  }))
}

score_mirt <- function(answers) {
  nodes <- matrix(seq(-6, 6, length.out = 61))
  cross_validate(answers, function(training, held_out) {
    fit <- mirt::mirt(training, 1, verbose = FALSE)
    get_profile <- function(item) t(mirt::probtrace(mirt::extract.item(fit, item), nodes))
    sum_log_likelihood(held_out, get_profile, dnorm(nodes[, 1]) / sum(dnorm(nodes)))
  })
}

score_exametrika <- function(answers, rank_count) {
  rank_count <- as.integer(rank_count)
  cross_validate(answers, function(training, held_out) {
    data <- exametrika::dataFormat(cbind(id = paste0("p", rownames(training)), training))
    capture.output(fit <- exametrika::LRA(data, nrank = rank_count))
    get_profile <- function(item) rbind(1 - fit$IRP[item, ], fit$IRP[item, ])
    sum_log_likelihood(held_out, get_profile, rep(1 / rank_count, rank_count))
  })
}

time_mirt <- function(answers) {
  answers <- answers[rowSums(!is.na(answers)) > 0, ]
  run_mirt <- function() mirt::fscores(mirt::mirt(answers, 1, verbose = FALSE))
  min(replicate(2, sum(system.time(run_mirt())[c("user.self", "sys.self")])))
}

jobs <- list(mirt = score_mirt, exametrika = score_exametrika, time = time_mirt)
arguments <- commandArgs(trailingOnly = TRUE)
inputs <- c(list(read.csv(arguments[2])), arguments[-(1:2)])
cat("\n", sprintf("%.4f", suppressMessages(do.call(jobs[[arguments[1]]], inputs))))
