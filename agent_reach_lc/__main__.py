from agent_reach_lc.cli import main

main()
