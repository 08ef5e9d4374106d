# What lme4 and blme share: the call, and the reading of the fitted object.

# The controls to try in turn. nloptwrap is the quickest, and minqa's BOBYQA the surest. At the default tolPwrss the
# conditional modes are rough enough to move the errors by a percent, but a tight one can fail where that does not.
controls <- function(request, is_linear, singular, tolerance) {
  control <- function(...) (if (is_linear) lmerControl else glmerControl)(check.conv.singular = singular, ...)
  if (!request$tuned) return(list(control()))
  # It would refuse some models that the data do identify, such as one with an effect for every visit.
  tuned <- function(...) control(check.nobs.vs.nRE = "ignore", ...)
  quick <- if (is_linear) tuned() else tuned(optimizer = "nloptwrap", tolPwrss = tolerance)
  list(quick, tuned(optimizer = "bobyqa", optCtrl = list(maxfun = 1e5)))
}

fit_mermod <- function(request, linear, generalised, singular = "message", tolerance = 1e-11) {
  inputs <- formula_inputs(request)
  is_linear <- request$family == "gaussian" && request$link == "identity"
  weights <- if (!is.null(request$weights)) list(weights = request$weights)
  fit_with <- function(control) {
    fit_by <- function(fitter, ...) {
      do.call(fitter, c(list(inputs$cond, data = inputs$data, control = control, ...), weights))
    }
    geometric <- function(link) MASS::negative.binomial(1, link)
    model <- if (is_linear) {
      fit_by(linear, REML = request$reml)
    } else if (request$family == "nbinom2") {
      fit_by(glmer.nb)
    } else {
      fit_by(generalised, family = do.call(request$family, request["link"]), nAGQ = max(request$nodes, 1))
    }
    read_mermod(model, request)
  }
  # Its help on convergence takes a warning for a false alarm if other optimisers reach the same answer.
  first_to_converge(controls(request, is_linear, singular, tolerance), fit_with, by_agreement = TRUE)
}

read_mermod <- function(model, request) {
  checks <- model@optinfo$conv
  # By quadrature, its log-likelihood is less that of the saturated model.
  saturated <- if (is.null(request$nodes)) 0 else (sum(model@resp$devResid()) - model@resp$aic()) / 2
  list(
    coefficients = fixef(model),
    covariance = as.matrix(vcov(model)),
    random = in_model_order(VarCorr(model), "x", request$cond),
    dispersion = if (request$family == "nbinom2") getME(model, "glmer.nb.theta") else sigma(model),
    loglik = as.double(logLik(model)) + saturated,
    # Negative codes are its failed convergence checks. Advice on scaling, which is positive, can overwrite one.
    converged = checks$opt == 0 && !any(checks$lme4$code < 0, grepl("failed to converge", unlist(checks$lme4$messages))),
    singular = isSingular(model)
  )
}
