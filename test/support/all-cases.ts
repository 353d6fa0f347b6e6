/** ALL_CASES=1 adds the end-to-end cases for which CI has no time. */
export const allCases = process.env.ALL_CASES === "1";
