packages <- "rjags"

# The glm module stays unloaded: its samplers can mix well and yet settle away from the posterior.
fit <- function(request) {
  if (grepl("dbetabin", request$program, fixed = TRUE)) load.module("mix", quiet = TRUE)
  data <- lapply(request$data, function(values) replace(values, is.nan(values), NA))
  blocks <- unlist(request$blocks)
  run_chains(request, function(chain) {
    starts <- c(chain$starts, .RNG.name = "base::Mersenne-Twister", .RNG.seed = chain$seed)
    if (anyNA(data$counted)) starts$counted <- ifelse(is.na(data$counted), 1, NA)
    text <- textConnection(request$program)
    on.exit(close(text))
    model <- jags.model(text, data, starts, n.adapt = 0, quiet = TRUE)
    adapt(model, request$warmup, end.adaptation = TRUE, progress.bar = "none")
    samples <- jags.samples(model, c("par", blocks), request$draws, progress.bar = "none")
    # Each comes as (node's dimensions, draw, chain).
    effects <- lapply(samples[blocks], function(values) {
      values <- aperm(array(values, dim(values)[1:3]), c(3, 1, 2))
      values[seq(1, request$draws, by = request$thinning), , , drop = FALSE]
    })
    c(list(par = t(matrix(samples$par, ncol = request$draws))), effects)
  })
}
