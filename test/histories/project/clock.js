// Loaded into the command, so that two hours can pass between two runs.
const { now } = Date;
Date.now = () => now() + Number(process.env.CLOCK_AHEAD);
