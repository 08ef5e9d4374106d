packages <- c("glmmTMB", "TMB")

fit <- function(request) {
  inputs <- formula_inputs(request)
  # Each of its threads adds the priors, so two threads would count them twice.
  threads <- if (length(request$priors)) 1 else request$threads
  arguments <- list(
    inputs$cond, quote(inputs$data),
    ziformula = inputs$zi,
    REML = request$reml,
    family = do.call(if (request$family == "geometric") "nbinom2" else request$family, request["link"]),
    control = glmmTMBControl(parallel = threads, optCtrl = list(iter.max = 1000, eval.max = 1500))
  )
  if (request$family == "geometric") {
    arguments <- c(arguments, list(start = list(betadisp = 0), map = list(betadisp = factor(NA))))
  }
  if (length(request$priors)) arguments$priors <- do.call(rbind, lapply(request$priors, as.data.frame))
  model <- do.call(glmmTMB, arguments)

  values <- model$fit$par
  covariance <- model$sdr$cov.fixed
  if (request$reml) { # the coefficients are then among its random effects
    values <- model$fit$parfull[names(model$fit$parfull) != "b"]
    covariance <- as.matrix(vcov(model, full = TRUE))
  }
  fixed <- names(values) %in% c("beta", "betazi")
  covariances <- VarCorr(model)
  random <- c(in_model_order(covariances$cond, "x", request$cond), in_model_order(covariances$zi, "z", request$zi))
  # SDs and the dispersion are estimated as logarithms. Correlations get no error.
  errors <- exp(values) * sqrt(replace(diag(covariance), which(diag(covariance) < 0), NaN))
  is_sd <- unlist(lapply(random, function(block) seq_len(nrow(block) * (nrow(block) + 1) / 2) <= nrow(block)))
  random_errors <- replace(errors[startsWith(names(values), "theta")], !as.logical(is_sd), NaN)
  list(
    coefficients = values[fixed],
    covariance = covariance[fixed, fixed, drop = FALSE],
    random = random,
    dispersion = sigma(model),
    other_errors = c(random_errors, errors[names(values) == "betadisp"]),
    # With priors, what it calls the log-likelihood includes them.
    loglik = if (length(request$priors)) numeric() else -model$fit$objective,
    converged = model$fit$convergence == 0 && model$sdr$pdHess
  )
}
