# Writes what R's model.matrix and lme4 make of each formula:
#   Rscript design_expected.R design_formulas.txt design_expected.jsonl
# A column is stored as its sum weighted by the square root of the row number, so that a value in the wrong row shows.
library(splines)
paths <- commandArgs(trailingOnly = TRUE)
invisible(Sys.setlocale("LC_COLLATE", "C"))
data <- read.csv("design.csv", check.names = FALSE)
for (name in names(data)[sapply(data, is.character)]) {
  values <- unique(data[[name]])
  data[[name]] <- factor(data[[name]], values[order(tolower(values))])
}
center <- function(x) x - mean(x, na.rm = TRUE)

describe <- function(text) {
  formula <- as.formula(text)
  frame <- model.frame(reformulas::subbars(formula), data, drop.unused.levels = TRUE)
  weights <- sqrt(as.integer(rownames(frame)))
  sums <- function(matrix) as.list(colSums(matrix * weights))
  fixed <- model.matrix(reformulas::nobars(formula), frame)
  decomposition <- qr(fixed)
  kept <- sort(decomposition$pivot[seq_len(decomposition$rank)])
  random <- lapply(reformulas::findbars(formula), function(bar) {
    term <- reformulas::mkReTrms(list(bar), frame)
    effects <- model.matrix(as.formula(call("~", bar[[2]])), frame)
    list(group = names(term$cnms), columns = sums(effects), rows = as.list(tapply(weights, term$flist[[1]], sum)))
  })
  list(
    formula = text, nobs = nrow(frame), fixed = sums(fixed[, kept, drop = FALSE]),
    offset = sum(model.offset(frame) * weights), random = random
  )
}

lines <- sapply(readLines(paths[1]), function(text) {
  found <- tryCatch(describe(text), error = function(error) list(formula = text, error = conditionMessage(error)))
  jsonlite::toJSON(found, auto_unbox = TRUE, digits = I(12))
})
writeLines(lines, paths[2])
