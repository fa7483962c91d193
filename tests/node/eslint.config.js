import js from '@eslint/js';

export default [
  js.configs.recommended,
  { rules: { eqeqeq: 'error', 'max-len': ['error', 100], 'no-var': 'error', semi: 'error' } },
  // tsc knows the browser's names.
  { files: ['console/*.js'], rules: { 'no-undef': 'off' } },
];
