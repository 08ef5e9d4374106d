packages <- c("glmmTMB", "TMB")

# ziGamma is Gamma without the check that refuses a hurdle's zeros.
names_in_r <- list(geometric = "nbinom2", gamma = "ziGamma", beta = "beta_family")

# Its weights multiply log densities. A precision w is exactly an offset of -log(w) / 2 on the log SD.
precisions_as_offset <- function(request) {
  if (is.null(request$disp)) request$disp <- list(matrix = matrix(1, length(request$y)), intercept = TRUE, offset = 0)
  request$disp$offset <- request$disp$offset - log(request$weights) / 2
  request$weights <- NULL
  request
}

# Its own start has SDs of 1, which under these links can lead to a negative mean.
start_inside <- function(request) {
  start <- list(beta = request$start)
  if (request$link %in% c("identity", "sqrt", "inverse")) {
    log_sd <- log(abs(make.link(request$link)$linkfun(mean(request$y))) / 10)
    widths <- lapply(request$cond$random, function(term) ncol(term$matrix))
    start$theta <- unlist(lapply(widths, function(width) c(rep(log_sd, width), numeric(choose(width, 2)))))
  }
  start
}

fit <- function(request) {
  coefficient_names <- c("beta", "betazi", if (!is.null(request$disp)) "betadisp")
  if (request$family == "gaussian" && !is.null(request$weights)) request <- precisions_as_offset(request)
  inputs <- formula_inputs(request)
  # Each of its threads adds the priors, so two threads would count them twice.
  threads <- if (length(request$priors)) 1 else request$threads
  arguments <- list(
    inputs$cond, quote(inputs$data),
    ziformula = inputs$zi,
    dispformula = inputs$disp,
    REML = request$reml,
    family = do.call(c(names_in_r[[request$family]], request$family)[1], request["link"]),
    control = glmmTMBControl(parallel = threads, optCtrl = list(iter.max = 1000, eval.max = 1500))
  )
  if (!is.null(request$start)) arguments$start <- start_inside(request)
  if (request$family == "geometric") {
    arguments$start <- c(arguments$start, list(betadisp = 0))
    arguments$map <- list(betadisp = factor(NA))
  }
  if (length(request$priors)) arguments$priors <- do.call(rbind, lapply(request$priors, as.data.frame))
  model <- do.call(glmmTMB, c(arguments, inputs$weights))

  values <- model$fit$par
  covariance <- model$sdr$cov.fixed
  if (request$reml) { # the coefficients are then among its random effects
    values <- model$fit$parfull[names(model$fit$parfull) != "b"]
    covariance <- as.matrix(vcov(model, full = TRUE))
  }
  fixed <- names(values) %in% coefficient_names
  is_dispersion <- names(values) == "betadisp" & !fixed
  is_shape <- names(values) == "psi"
  covariances <- VarCorr(model)
  random <- c(in_model_order(covariances$cond, "x", request$cond), in_model_order(covariances$zi, "z", request$zi))
  # SDs and the dispersion are estimated as logarithms, and shapes as logits. Correlations get no error.
  slopes <- ifelse(is_shape, dlogis(values), exp(values))
  errors <- slopes * sqrt(replace(diag(covariance), which(diag(covariance) < 0), NaN))
  is_sd <- unlist(lapply(random, function(block) seq_len(nrow(block) * (nrow(block) + 1) / 2) <= nrow(block)))
  random_errors <- replace(errors[startsWith(names(values), "theta")], !as.logical(is_sd), NaN)
  list(
    coefficients = values[fixed],
    covariance = covariance[fixed, fixed, drop = FALSE],
    random = random,
    dispersion = exp(values[is_dispersion]),
    free_shapes = values[is_shape],
    other_errors = c(random_errors, errors[is_dispersion | is_shape]),
    # With priors, what it calls the log-likelihood includes them.
    loglik = if (length(request$priors)) numeric() else -model$fit$objective,
    converged = model$fit$convergence == 0 && model$sdr$pdHess
  )
}
