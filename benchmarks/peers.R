# Rscript peers.R PEER FAMILY FORMULA_TERMS FILE REPEATS
# Prints the least seconds from data frame to standard errors on one thread, then the estimates and their names.
given <- as.list(setNames(commandArgs(trailingOnly = TRUE), c("peer", "family", "terms", "file", "repeats")))
frame <- na.omit(data.table::fread(given$file, nThread = 1))
data.table::setDTthreads(1)
absorbed <- as.formula(sprintf("y ~ %s | id", given$terms))
family <- switch(given$family, poisson = poisson(), gamma = Gamma("log"), negbin = NULL, binomial(given$family))

fit <- switch(given$peer,
  fixest = function() {
    if (is.null(family)) return(fixest::fenegbin(absorbed, frame, vcov = "iid", nthreads = 1, notes = FALSE))
    fixest::feglm(absorbed, frame, family, vcov = "iid", nthreads = 1, notes = FALSE)
  },
  alpaca = function() {
    alpaca::biasCorr(alpaca::feglm(absorbed, frame, family), L = as.integer(grepl("y_lag", given$terms)))
  },
  clogit = {
    suppressMessages(library(survival))
    function() clogit(as.formula(sprintf("y ~ %s + strata(id)", given$terms)), frame, method = "exact")
  }
)

best <- Inf
for (attempt in seq_len(as.integer(given$repeats))) {
  invisible(gc())
  started <- Sys.time()
  errors <- vcov(model <- fit())
  best <- min(best, as.numeric(Sys.time() - started, units = "secs"))
}
cat(best, paste0(names(coef(model)), "=", sprintf("%.10g", coef(model))), "\n")
