// Every model that the method `stan` takes. The data say which; data.py writes them, and has the same codes.
functions {
  // The predictor under the family's usual link. Logits come from the logs of both tails, which keep their digits.
  vector on_scale(vector eta, int link) {
    if (link == 1) return log(erfc(-eta / sqrt2())) - log(erfc(eta / sqrt2()));  // probit
    if (link == 2) return log1m_exp(-exp(eta)) + exp(eta);  // cloglog
    if (link == 3) return exp(eta);  // log, for a Gaussian
    if (link == 4) return inv(eta);  // inverse, for a Gaussian
    if (link == 5) return log(eta);  // identity, for a positive mean
    return -log(eta);  // inverse, for a positive mean
  }

  real glm_lpdf(vector y, array[] int counts, array[] int trials, int family, int binary, matrix X, vector rest,
                vector beta, real phi) {
    if (family == 1) return poisson_log_glm_lupmf(counts | X, rest, beta);
    if (family == 3) return neg_binomial_2_log_glm_lupmf(counts | X, rest, beta, phi);
    if (binary) return bernoulli_logit_glm_lupmf(counts | X, rest, beta);
    if (family == 4) return binomial_logit_glm_lupmf(counts | trials, X, rest, beta);
    return normal_id_glm_lupdf(y | X, rest, beta, phi);
  }

  real rows_lpdf(vector y, array[] int counts, array[] int trials, int family, vector eta, vector phi) {
    if (family == 1) return poisson_log_lupmf(counts | eta);
    if (family <= 3) return neg_binomial_2_log_lupmf(counts | eta, phi);
    if (family == 4) return binomial_logit_lupmf(counts | trials, eta);
    if (family == 5) return beta_binomial_lupmf(counts | trials, inv_logit(eta) .* phi, inv_logit(-eta) .* phi);
    if (family == 6) return normal_lupdf(y | eta, phi);
    if (family == 7) return gamma_lupdf(y | phi, phi .* exp(-eta));
    if (family == 8) {
      vector[rows(y)] variance_of_log = log1p(square(phi .* exp(-eta)));
      return lognormal_lupdf(y | eta - variance_of_log / 2, sqrt(variance_of_log));
    }
    return beta_proportion_lupdf(y | inv_logit(eta), phi);
  }

  vector log_chance_of_zero(vector trials, int family, vector eta, vector phi) {
    if (family == 1) return -exp(eta);
    if (family <= 3) return -phi .* log1p_exp(eta - log(phi));
    if (family == 4) return -trials .* log1p_exp(eta);
    vector[rows(eta)] b = inv_logit(-eta) .* phi;
    return lgamma(b + trials) - lgamma(b) - lgamma(phi + trials) + lgamma(phi);
  }

  real prior_lpdf(real x, int law, vector a) {
    if (law == 1) return normal_lupdf(x | a[1], a[2]);
    if (law == 2) return student_t_lupdf(x | a[3], a[1], a[2]);
    if (law == 3) return gamma_lupdf(x | a[1], a[2]);
    if (law == 4) return lognormal_lupdf(x | a[1], a[2]);
    if (law == 5) return beta_lupdf(x | a[1], a[2]);
    if (law == 6) return beta_lupdf((1 + x) / 2 | a[1], a[2]);  // a partial correlation
    return uniform_lupdf(x | a[1], a[2]);
  }

  // The Cholesky factor of a covariance, from its SDs and then its partial correlations.
  matrix covariance_root(vector own, int width) {
    matrix[width, width] root = rep_matrix(0, width, width);
    vector[width] left = head(own, width);
    int at = width;
    for (j in 1:width) {
      root[j, j] = left[j];
      for (i in (j + 1):width) {
        at += 1;
        root[i, j] = own[at] * left[i];
        left[i] *= sqrt(1 - square(own[at]));
      }
    }
    return root;
  }

  // Each level's correlation with the one before it, which is 0 where a series starts.
  vector carried(real dependence, int kind, vector lags, array[] int lag_of) {
    vector[rows(lags)] by_lag = kind == 1 ? pow(dependence, lags) : exp(-lags / dependence);
    return append_row(0, by_lag)[lag_of];
  }

  matrix matern(array[] vector points, int kind, real reach) {
    if (kind == 3) return add_diag(gp_exponential_cov(points, 1, reach), 1e-7);
    if (kind == 4) return add_diag(gp_matern32_cov(points, 1, reach), 1e-7);
    return add_diag(gp_matern52_cov(points, 1, reach), 1e-7);
  }
}

data {
  // 1 poisson, 2 nbinom1, 3 nbinom2, 4 binomial, 5 betabinomial, 6 gaussian, 7 gamma, 8 lognormal, 9 beta
  int family;
  int link;  // 0 for the usual one
  int is_glm;  // one of the GLM densities serves
  int binary;
  int zero_truncated;
  int hurdle;

  // The zeros of a model with a zero part come first. The other rows lie in runs of equal weight.
  int N, zeros, runs;
  vector[N] y, weights, sizes;
  array[N] int counts, trials;
  array[runs + 1] int run_start;

  // A zero part that is the same for all rows has one row.
  int K, K_zi, K_disp, N_zi;
  matrix[N, K] X;
  matrix[N_zi, K_zi] X_zi;
  matrix[N, K_disp] X_disp;
  vector[N] offset_cond, offset_disp;
  vector[N_zi] offset_zi, weights_zi;
  array[zeros] int zi_row;

  // One for each of the model's parameters.
  int P;
  int has_dispersion;  // the last parameter
  int by_shapes;  // the two parameters are moved as a beta's a and b
  vector[P] lowest, highest;
  matrix[P, P] to_stated;
  array[P] int law, is_probability;
  array[P] vector[3] arguments;

  // All the effects form one vector, term by term and then column by column.
  int terms, Q, Q_cond, entries, entries_zi, L, M;
  array[terms] int kind;  // 0 independent levels, 1 ar1, 2 ou, and 3 to 5 Matérn with nu 0.5, 1.5 and 2.5
  array[terms] int centred, levels, width, first_parameter, first_effect;
  vector[Q] effect_scale;
  int K_shared;  // 0 unless some term is centred
  matrix[Q, K_shared] shared;  // what each centred effect has in common with the first coefficients
  array[Q] int parent;  // 1 more than the effect that a centred one is moved together with, or else 1
  vector[entries] Z_values;
  array[entries] int Z_columns;
  array[N + 1] int Z_starts;
  vector[entries_zi] Z_zi_values;
  array[entries_zi] int Z_zi_columns;
  array[N_zi + 1] int Z_zi_starts;
  array[terms + 1] int first_lag;
  vector[L] lags;
  array[Q] int lag_of;  // 1 where a series starts, and otherwise 1 more than the place among its term's lags
  array[terms + 1] int first_field;
  array[M] int field_start, field_size;  // each group of a field
  array[M ? Q : 0] vector[3] points;
}

transformed data {
  int has_offset = dot_self(offset_cond) > 0;
  int has_parents = sum(parent) > Q;
}

parameters {
  vector<lower=lowest, upper=highest>[P] moved;
  vector<multiplier=effect_scale>[Q] z;  // for a term that is not centred, standard normals
}

transformed parameters {
  vector[Q] effects = z;
  if (K_shared) effects -= shared * head(moved, K_shared);
  for (t in 1:terms) {
    if (centred[t]) continue;
    int at = first_parameter[t];
    int a = first_effect[t];
    int b = a + levels[t] * width[t] - 1;
    if (width[t] > 1) {
      effects[a:b] = to_vector(to_matrix(z[a:b], levels[t], width[t]) * covariance_root(moved[at:], width[t])');
    } else {
      if (kind[t] >= 3) {
        for (m in first_field[t]:(first_field[t + 1] - 1)) {
          int c = field_start[m];
          int d = c + field_size[m] - 1;
          effects[c:d] = cholesky_decompose(matern(points[c:d], kind[t], moved[at + 1])) * z[c:d];
        }
      } else if (kind[t]) {
        vector[levels[t]] r = carried(moved[at + 1], kind[t], lags[first_lag[t]:(first_lag[t + 1] - 1)], lag_of[a:b]);
        effects[a:b] = sqrt(1 - square(r)) .* z[a:b];
        for (j in (a + 1):b) effects[j] = fma(r[j - a + 1], effects[j - 1], effects[j]);
      }
      effects[a:b] = moved[at] * effects[a:b];
    }
  }
  if (has_parents) effects = effects - append_row(0, effects)[parent];
}

model {
  vector[P] stated = to_stated * moved;
  for (k in 1:P) stated[k] ~ prior(law[k], arguments[k]);

  for (t in 1:terms) {
    int at = first_parameter[t];
    int a = first_effect[t];
    int b = a + levels[t] * width[t] - 1;
    if (!centred[t]) {
      z[a:b] ~ std_normal();
    } else if (width[t] > 1) {
      matrix[width[t], width[t]] root = covariance_root(moved[at:], width[t]);
      target += -dot_self(to_vector(mdivide_left_tri_low(root, to_matrix(effects[a:b], levels[t], width[t])'))) / 2;
      target += -levels[t] * sum(log(diagonal(root)));
    } else if (kind[t] >= 3) {
      for (m in first_field[t]:(first_field[t + 1] - 1)) {
        int c = field_start[m];
        int d = c + field_size[m] - 1;
        target += multi_normal_lupdf(effects[c:d] / moved[at] | zeros_vector(field_size[m]),
                                     matern(points[c:d], kind[t], moved[at + 1]));
      }
      target += -levels[t] * log(moved[at]);
    } else if (kind[t]) {
      vector[levels[t]] r = carried(moved[at + 1], kind[t], lags[first_lag[t]:(first_lag[t + 1] - 1)], lag_of[a:b]);
      effects[a:b] ~ normal(r .* append_row(0, effects[a:(b - 1)]), moved[at] * sqrt(1 - square(r)));
    } else {
      effects[a:b] ~ normal(0, moved[at]);
    }
  }

  vector[P] own = moved;
  for (k in 1:P) if (is_probability[k]) own[k] = logit(moved[k]);
  if (by_shapes) own = [log(moved[1] / moved[2]), sum(moved)]';
  real dispersion = has_dispersion ? own[P] : 1;

  if (is_glm && !Q) {
    y ~ glm(counts, trials, family, binary, X, offset_cond, head(own, K), dispersion);
  } else if (is_glm) {
    vector[N] rest = csr_matrix_times_vector(N, Q, Z_values, Z_columns, Z_starts, effects);
    if (has_offset) rest += offset_cond;
    y ~ glm(counts, trials, family, binary, X, rest, head(own, K), dispersion);
  } else {
    vector[N] eta = K ? X * head(own, K) : rep_vector(0, N);
    if (has_offset) eta += offset_cond;
    if (Q_cond) eta += csr_matrix_times_vector(N, Q, Z_values, Z_columns, Z_starts, effects);
    if (link) eta = on_scale(eta, link);
    vector[N] phi = K_disp ? exp(X_disp * tail(own, K_disp) + offset_disp) : rep_vector(dispersion, N);
    if (family == 2) phi = exp(eta) ./ phi;
    if (family == 6) phi = phi ./ sqrt(sizes);

    for (run in 1:runs) {
      int a = run_start[run];
      int b = run_start[run + 1] - 1;
      target += weights[a] * rows_lupdf(y[a:b] | counts[a:b], trials[a:b], family, eta[a:b], phi[a:b]);
    }
    if (zero_truncated) {
      int a = zeros + 1;
      target += -dot_product(weights[a:], log1m_exp(log_chance_of_zero(sizes[a:], family, eta[a:], phi[a:])));
    }
    if (N_zi) {
      vector[N_zi] zeta = K_zi ? X_zi * segment(own, K + 1, K_zi) + offset_zi : offset_zi;
      if (Q > Q_cond) zeta += csr_matrix_times_vector(N_zi, Q, Z_zi_values, Z_zi_columns, Z_zi_starts, effects);
      vector[zeros] at_zero = zeta[zi_row];
      if (!hurdle) {
        at_zero += log1p_exp(log_chance_of_zero(sizes[:zeros], family, eta[:zeros], phi[:zeros]) - at_zero);
      }
      target += dot_product(weights[:zeros], at_zero) - dot_product(weights_zi, log1p_exp(zeta));
    }
  }
}

generated quantities {
  vector[P] reported = by_shapes ? [log(moved[1] / moved[2]), sum(moved)]' : to_stated * moved;
  for (k in 1:P) if (is_probability[k]) reported[k] = logit(moved[k]);
  for (t in 1:terms) {
    int at = first_parameter[t] + width[t];
    matrix[width[t], width[t]] covariance = tcrossprod(covariance_root(moved[first_parameter[t]:], width[t]));
    for (j in 1:width[t]) {
      for (i in (j + 1):width[t]) {
        reported[at] = covariance[i, j] / sqrt(covariance[i, i] * covariance[j, j]);
        at += 1;
      }
    }
  }
}
