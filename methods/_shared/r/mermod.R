# What lme4 and blme share: the call, and the reading of the fitted object.

fit_mermod <- function(request, linear, generalised, singular = "message") {
  inputs <- formula_inputs(request)
  fit_by <- function(fitter, ...) do.call(fitter, c(list(inputs$cond, data = inputs$data, ...), inputs$weights))
  if (request$family == "gaussian" && request$link == "identity") {
    model <- fit_by(linear, REML = request$reml)
  } else {
    control <- glmerControl(optimizer = "bobyqa", optCtrl = list(maxfun = 1e5), check.conv.singular = singular)
    model <- if (request$family == "nbinom2") {
      fit_by(glmer.nb, control = control)
    } else {
      geometric <- function(link) MASS::negative.binomial(1, link)
      family <- do.call(request$family, request["link"])
      fit_by(generalised, family = family, control = control)
    }
  }
  checks <- model@optinfo$conv
  list(
    coefficients = fixef(model),
    covariance = as.matrix(vcov(model)),
    random = in_model_order(VarCorr(model), "x", request$cond),
    dispersion = if (request$family == "nbinom2") getME(model, "glmer.nb.theta") else sigma(model),
    loglik = as.double(logLik(model)),
    # Negative codes are its failed convergence checks; positive ones are advice on scaling.
    converged = checks$opt == 0 && !any(checks$lme4$code < 0),
    singular = isSingular(model)
  )
}
