# Answers glmmbench's requests, one line of JSON each, until the input closes.
# The script named as the argument defines `packages` and `fit(request)`. Arrays cross as base64 doubles, exactly.

decode <- function(item) {
  if (!is.list(item)) return(item)
  if (is.null(item[["doubles"]])) return(lapply(item, decode))
  shape <- unlist(item$shape)
  values <- readBin(jsonlite::base64_dec(item$doubles), "double", prod(shape), endian = "little")
  if (length(shape) > 1) array(values, shape) else values
}

encode <- function(item) {
  if (is.list(item)) return(lapply(item, encode))
  if (!is.double(item)) return(item)
  list(
    shape = as.list(if (is.null(dim(item))) length(item) else unname(dim(item))),
    doubles = jsonlite::base64_enc(writeBin(as.vector(item), raw(), endian = "little"))
  )
}

reply <- function(answer) {
  cat("\nglmmbench reply: ", jsonlite::toJSON(encode(answer), auto_unbox = TRUE), "\n", sep = "")
  flush(stdout())
}

# The value of `code`, which is a list, with its warnings and messages; or the error that stopped it.
with_warnings <- function(code) {
  said <- list()
  keep <- function(condition) {
    said[[length(said) + 1]] <<- trimws(conditionMessage(condition))
    tryInvokeRestart(if (inherits(condition, "warning")) "muffleWarning" else "muffleMessage")
  }
  answer <- tryCatch(
    withCallingHandlers(code, warning = keep, message = keep),
    error = function(error) list(error = conditionMessage(error))
  )
  answer$warnings <- c(answer$warnings, said)
  answer
}

# Chains run side by side where R can fork.
chain_cores <- function(request) if (.Platform$OS.type == "unix") request$threads else 1

# Calls `run(chain)` for each of the request's chains.
run_chains <- function(request, run) {
  cores <- chain_cores(request)
  chains <- parallel::mclapply(request$chains, function(chain) with_warnings(run(chain)), mc.cores = cores)
  for (one in chains) {
    if (!is.list(one)) stop("a chain's process ended without an answer", call. = FALSE)
    if (!is.null(one$error)) stop(one$error, call. = FALSE)
  }
  list(chains = chains, warnings = do.call(c, lapply(chains, `[[`, "warnings")))
}

# The data frame and the right-hand sides for packages that take lme4's formulas.
# Columns are x1, x2, ... and factors xg1, xg2, ...; the zero part has z for x, and the dispersion d.
# `dependent(term)` gives the `name` and the `factor` of a term whose levels depend on each other.
formula_inputs <- function(request, dependent = NULL) {
  data <- list(y = request$y, failures = request$trials - request$y)
  data$w <- request$weights
  columns <- function(prefix, part) {
    kept <- setdiff(seq_len(ncol(part$matrix)), if (part$intercept) 1)
    for (column in kept) data[[paste0(prefix, column)]] <<- part$matrix[, column]
    paste(c(as.integer(part$intercept), sprintf("%s%d", prefix, kept)), collapse = " + ")
  }
  right_side <- function(prefix, part) {
    terms <- columns(prefix, part)
    if (any(part$offset != 0)) {
      data[[paste0(prefix, "offset")]] <<- part$offset
      terms <- c(terms, sprintf("offset(%soffset)", prefix))
    }
    for (index in seq_along(part$random)) {
      group <- paste0(prefix, "g", index)
      term <- part$random[[index]]
      data[[group]] <<- factor(as.integer(term$codes))
      if (is.null(term$kind)) {
        terms <- c(terms, sprintf("(%s | %s)", columns(paste0(group, "_"), term), group))
      } else {
        data[[paste0(group, "_at")]] <<- dependent(term)$factor(term$points)
        terms <- c(terms, sprintf("%s(0 + %s_at | %s)", dependent(term)$name, group, group))
      }
    }
    paste(terms, collapse = " + ")
  }
  response <- if (endsWith(request$family, "binomial")) "cbind(y, failures)" else "y"
  cond <- as.formula(paste(response, "~", right_side("x", request$cond)))
  zi <- as.formula(paste("~", if (is.null(request$zi)) "0" else right_side("z", request$zi)))
  disp <- as.formula(paste("~", if (is.null(request$disp)) "1" else right_side("d", request$disp)))
  weights <- if (!is.null(request$weights)) list(weights = quote(w))
  list(cond = cond, zi = zi, disp = disp, weights = weights, data = as.data.frame(data))
}

# The covariance matrices in a VarCorr list, in the model's order.
in_model_order <- function(covariances, prefix, part) {
  lapply(seq_along(part$random), function(index) covariances[[paste0(prefix, "g", index)]][, , drop = FALSE])
}

cpu_seconds <- function() sum(proc.time()[c("user.self", "sys.self", "user.child", "sys.child")], na.rm = TRUE)

script <- commandArgs(trailingOnly = TRUE)[1]
source(script, chdir = TRUE)
tryCatch(
  for (package in packages) suppressPackageStartupMessages(library(package, character.only = TRUE)),
  error = function(error) {
    reply(list(error = conditionMessage(error)))
    quit()
  }
)
versions <- lapply(setNames(nm = packages), function(package) format(packageVersion(package)))
if ("rjags" %in% packages) versions$JAGS <- format(jags.version())
reply(list(versions = c(list(R = format(getRversion())), versions)))

input <- file("stdin", "r")
while (length(line <- readLines(input, n = 1))) {
  request <- decode(jsonlite::parse_json(line))
  started <- Sys.time()
  cpu_before <- cpu_seconds()
  answer <- with_warnings(fit(request))
  answer$seconds <- as.double(Sys.time() - started, units = "secs")
  answer$cpu_seconds <- cpu_seconds() - cpu_before
  reply(answer)
}
