const js = require("@eslint/js");

module.exports = [
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-eval": "error", "no-implied-eval": "error", "no-var": "error", "prefer-const": "error" } },
  { files: ["scripts/**", "tests/**"], languageOptions: { sourceType: "commonjs", globals: { process: "readonly" } } },
  {
    // These share one scope, which tsc sees whole.
    files: ["src/views/page/*.js"],
    languageOptions: { sourceType: "script", ecmaVersion: 2023 },
    rules: { "no-undef": "off", "no-unused-vars": ["error", { vars: "local" }] },
  },
];
