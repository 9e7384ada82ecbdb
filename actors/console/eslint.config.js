import javascript from "@eslint/js";
import typescript from "typescript-eslint";

const markup = ["innerHTML", "outerHTML", "insertAdjacentHTML", "setHTMLUnsafe"];

export default [
  javascript.configs.recommended,
  ...typescript.configs.strict,
  {
    rules: {
      "no-undef": "off", // tsc knows the browser's names.
      "eqeqeq": "error",
      "max-len": ["error", 100],
      "no-restricted-properties": [
        "error",
        ...markup.map((property) => ({ property, message: "Data must stay text; use h()." })),
      ],
    },
  },
];
