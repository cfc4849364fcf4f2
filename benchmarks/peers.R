# Reads jobs from standard input, one a line, with tabs between PEER, FAMILY, TERMS, FILE and PATIENCE.
# Each is repeated for PATIENCE seconds. Its answer is a line with the least CPU seconds from data frame to standard
# errors on one thread, then the estimates as name=value; or a line that begins with "failed".
suppressMessages(library(survival))
data.table::setDTthreads(1)

fitter <- function(peer, name, terms, frame) {
  absorbed <- as.formula(sprintf("y ~ %s | id", terms))
  family <- switch(name,
    poisson = poisson(), gamma = Gamma("log"), inverse_gaussian = inverse.gaussian("log"),
    logit = , probit = , cloglog = binomial(name)
  )
  switch(peer,
    fixest = switch(name,
      negbin = function() fixest::fenegbin(absorbed, frame, vcov = "iid", nthreads = 1, notes = FALSE),
      normal = function() fixest::feols(absorbed, frame, vcov = "iid", nthreads = 1, notes = FALSE),
      function() fixest::feglm(absorbed, frame, family, vcov = "iid", nthreads = 1, notes = FALSE)
    ),
    alpaca = function() alpaca::biasCorr(alpaca::feglm(absorbed, frame, family), L = as.integer(grepl("y_lag", terms))),
    clogit = function() clogit(as.formula(sprintf("y ~ %s + strata(id)", terms)), frame, method = "exact")
  )
}

answer <- function(peer, name, terms, file, patience) {
  fit <- fitter(peer, name, terms, na.omit(data.table::fread(file, nThread = 1)))
  clock <- function() sum(proc.time()[c("user.self", "sys.self")])
  best <- Inf
  runs <- 1
  invisible(gc())
  first <- clock()
  repeat {
    started <- clock()
    for (run in seq_len(runs)) vcov(model <- fit())
    spent <- clock() - started
    best <- min(best, if (spent >= 0.03) spent / runs)
    if (best < Inf && clock() - first >= as.numeric(patience)) break
    if (spent < 0.03) runs <- 2 * runs # the clock counts whole milliseconds
  }
  found <- coef(model)
  if (peer == "alpaca") found <- c(found, uncorrected = setNames(model$coefficients.uncorr, names(found)))
  paste(best, paste0(names(found), "=", sprintf("%.10g", found), collapse = " "))
}

for (name in c("fixest", "alpaca")) loadNamespace(name)
jobs <- file("stdin", "r")
while (length(job <- readLines(jobs, 1))) {
  given <- as.list(strsplit(job, "\t")[[1]])
  cat(tryCatch(suppressWarnings(do.call(answer, given)), error = function(e) "failed"), "\n")
  flush(stdout())
}
